"""The rules under which changes are reported. Those with the severity `error` can break callers."""

from skillc.core.diagnostics import Rule, Severity

RULES: dict[str, Rule] = {}


def _rule(rule_id: str, reason: str, hint: str = "", severity: Severity = "error") -> Rule:
    RULES[rule_id] = Rule(rule_id, reason, hint, severity)
    return RULES[rule_id]


def _note(rule_id: str, reason: str) -> Rule:
    return _rule(rule_id, reason, severity="note")


SKILL_ADDED = _note("skill-added", "The base has no such skill.")
SKILL_REMOVED = _rule(
    "skill-removed",
    "Every call to the skill fails.",
    'to retire it on purpose, set skill-removed = "warning" in [tool.skillc.rules] for this change',
)
BASE_UNREADABLE = _rule(
    "base-unreadable",
    "The spec at the base does not load, so nothing can be proven safe.",
    "choose a base where it loads, or raise x-skill.version",
)
VERSION_NOT_RAISED = _rule(
    "version-not-raised", "A breaking change needs a higher `x-skill.version`."
)
VERSION_LOWERED = _rule(
    "version-lowered",
    "Versions only go up.",
    "to bring back earlier behaviour, use `skillc rollback` or release it as a new version",
)

OPERATION_ADDED = _note("operation-added", "A new method or path.")
OPERATION_REMOVED = _rule("operation-removed", "A method or path is gone.")
OPERATION_SHADOWED = _rule(
    "operation-shadowed", "A new path takes calls that an existing path with a parameter answered."
)
OPERATION_DEPRECATED = _note("operation-deprecated", "An operation is newly marked `deprecated`.")
CALLBACK_ADDED = _note("callback-added", "A new callback or webhook.")
CALLBACK_REMOVED = _rule("callback-removed", "A callback or webhook is gone, or has another URL.")
SECURITY = _rule(
    "security-changed",
    "Breaks callers whose scopes no longer suffice. Wider access is listed for review.",
)
PARAMETER_ADDED = _rule("parameter-added", "Breaks callers if the parameter is required.")
PARAMETER_REMOVED = _rule(
    "parameter-removed", "What callers send is ignored over HTTP, and refused in a tool call."
)
HEADER_ADDED = _note("header-added", "A response has a new header.")
HEADER_REMOVED = _rule("header-removed", "Breaks callers if the response header was required.")
STYLE = _rule(
    "style-changed",
    "`style`, `explode`, `content` or `encoding` serializes the same value differently.",
)
BODY_ADDED = _rule("body-added", "Breaks callers if it is a required request body.")
BODY_REMOVED = _rule("body-removed", "A request may no longer have a body, or a response has none.")
MEDIA_TYPE = _rule(
    "media-type-changed",
    "Breaks callers if a request or its file loses one, or a response gains one.",
)
STATUS_ADDED = _rule("status-added", "Callers may get a status that no earlier response covered.")
STATUS_REMOVED = _rule(
    "status-removed", "A status is no longer answered. Breaks only those who answer a callback."
)

REQUIRED = _rule("required-changed", "`required`, of a property, parameter, header or body.")
TYPE = _rule("type-changed", "`type`.")
NULLABILITY = _rule("nullability-changed", "Whether null is allowed.")
ENUM = _rule("enum-changed", "`enum` and `const`.")
BOUND = _rule("bound-changed", "A minimum, maximum, length, count, `multipleOf` or `uniqueItems`.")
PATTERN = _rule("pattern-changed", "`pattern`.")
FORMAT = _rule("format-changed", "`format`. One that skillc does not check is always safe.")
PROPERTY_ADDED = _rule(
    "property-added",
    "Breaks callers in a closed response object, and with a constraint in an open request object.",
    "a closed request object and an open response object can gain properties safely",
)
PROPERTY_REMOVED = _rule(
    "property-removed",
    "Breaks callers in a closed request object, and with a constraint in an open response object.",
)
OTHER_PROPERTIES = _rule(
    "additional-properties-changed", "An object is opened or closed, or its other keys change."
)
VISIBILITY = _rule("visibility-changed", "`readOnly` and `writeOnly`.")
UNION = _rule("union-changed", "The alternatives of `anyOf` or `oneOf`, and their overlap.")
DISCRIMINATOR = _rule(
    "discriminator-changed",
    "Breaks callers where a value fits several branches of an `anyOf`. Elsewhere it is for review.",
)
DEFAULT = _rule("default-changed", "A value that is left out means something else.")
SCHEMA = _rule("schema-changed", "Any other keyword, such as `not`, `if` or `contains`.")
LIMIT = _rule(
    "limit-changed",
    "A lower `body_bytes`, `parts`, `depth` or `number_digits` is breaking. Others need review.",
)
TYPES = _rule("types-changed", "`types: rich` refuses some dates and times that `wire` passes on.")

TOOL_RENAMED = _rule("tool-renamed", "Another `operationId` gives the tool another name.")
TOOL = _note(
    "tool-changed", "A path parameter's name, `x-agent`, or an `operationId` that names no tool."
)
TIMEOUT = _note("timeout-changed", "`x-timeout`.")
RATE_LIMIT = _note("rate-limit-changed", "`x-rate-limit`: when callers get 429.")
IDEMPOTENCY = _rule(
    "idempotency-changed", "Removing `x-idempotent` lets a repeated call run again."
)
EFFECTS = _note("effects-changed", "What one operation may use: `x-effects` and `x-destructive`.")
QUERY = _note("query-changed", "A query is new, changed or gone.")
DATABASE = _note("database-changed", "The dialect, the schema file or `row_security`.")
UPSTREAM = _note("upstream-changed", "A call of an upstream or a skill is new, changed or gone.")
MODEL_CALL = _note(
    "model-call-changed", "A model call is new or gone, or its model, prompt or schemas changed."
)
SETTING = _note("setting-changed", "A setting is new, changed or gone.")
PII = _note(
    "pii-exposed", "A new `x-pii: false` or a removed `x-pii: true`: the log may show more."
)
PERSONAL_DATA = _note(
    "personal-data-changed",
    "A new recipient or table for personal data, a lost `x-subject`, or another `purpose`.",
)
