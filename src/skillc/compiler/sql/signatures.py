"""The types of PostgreSQL's functions and operators, and the choice among their overloads.

A line has names, the arguments and the result. `T` is any one type, `any` is any type, `integer` is
one of any size, and `...` repeats the last argument. Arguments after `|` are optional. A result is
null where an argument is, unless it ends in `?` (it can always be null) or `!` (it never is). Of
the overloads that fit equally well, the first is PostgreSQL's choice.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from skillc.compiler.sql.catalog import SqlType
from skillc.compiler.sql.values import (
    INTEGERS,
    NUMBERS,
    TEXTS,
    UNKNOWN,
    Value,
    are_alike,
    family,
    merged,
)

_SCALAR = """
lower upper initcap reverse md5 quote_ident quote_literal unaccent (text) text
btrim ltrim rtrim (text | text) text
length char_length character_length octet_length bit_length ascii (text) int4
length octet_length (bytea) int4
md5 (bytea) text
left right repeat (text int4) text
lpad rpad (text int4 | text) text
substr (text int4 | int4) text
substr (bytea int4 | int4) bytea
replace translate (text text text) text
regexp_replace (text text text | text) text
split_part (text text int4) text
strpos levenshtein regexp_count (text text) int4
starts_with regexp_like (text text) bool
similarity word_similarity (text text) float4
chr (int4) text
concat (any ...) text!
concat_ws format (text | any ...) text
string_to_array regexp_split_to_array (text text) text[]
encode (bytea text) text
decode convert_to digest (text text) bytea
convert_from (bytea text) text
sha224 sha256 sha384 sha512 (bytea) bytea
crypt (text text) text
gen_salt (text | int4) text
gen_random_bytes (int4) bytea
gen_random_uuid uuid_generate_v4 () uuid
hashtext (text) int4
host (inet) text
to_char (timestamptz text) text
to_char (interval text) text
to_char (float8 text) text
to_number (text text) numeric?
to_date (text text) date
to_timestamp (text text) timestamptz
to_timestamp (float8) timestamptz
current_timestamp (int4) timestamptz
now clock_timestamp statement_timestamp transaction_timestamp () timestamptz
date (timestamptz) date
date_trunc (text timestamptz | text) timestamptz
date_trunc (text timestamp) timestamp
date_trunc (text interval) interval
date_bin (interval timestamptz timestamptz) timestamptz
date_bin (interval timestamp timestamp) timestamp
date_part (text timestamptz) float8
date_part (text interval) float8
date_part (text time) float8
age (timestamptz | timestamptz) interval
timezone (text timestamptz) timestamp
timezone (text timestamp) timestamptz
make_date (int4 int4 int4) date
make_time (int4 int4 float8) time
make_timestamp (int4 int4 int4 int4 int4 float8) timestamp
make_timestamptz (int4 int4 int4 int4 int4 float8 | text) timestamptz
make_interval (| int4 int4 int4 int4 int4 int4 float8) interval
justify_days justify_hours justify_interval (interval) interval
daterange (date date | text) daterange!
tsrange (timestamp timestamp | text) tsrange!
tstzrange (timestamptz timestamptz | text) tstzrange!
int4range (int4 int4 | text) int4range!
lower upper (daterange) date?
lower upper (tsrange) timestamp?
lower upper (tstzrange) timestamptz?
lower upper (int4range) int4?
abs (float8) float8
abs (T) T
round trunc ceil ceiling floor sign sqrt exp ln log log10 (float8) float8
round trunc ceil ceiling floor sign sqrt exp ln log log10 (numeric) numeric
round trunc (numeric int4) numeric
power pow (float8 float8) float8
power pow log div (numeric numeric) numeric
sin cos tan asin acos atan radians degrees cbrt (float8) float8
atan2 (float8 float8) float8
random pi () float8
width_bucket (float8 float8 float8 int4) int4
num_nulls num_nonnulls grouping (any ...) int4!
cardinality (T[]) int4
array_length array_upper array_lower (T[] int4) int4?
array_position (T[] T) int4?
array_to_string (T[] text) text
to_json row_to_json array_to_json (any) json
to_jsonb (any) jsonb
json_build_object json_build_array (| any ...) json!
jsonb_build_object jsonb_build_array (| any ...) jsonb!
json_array_length (json) int4
jsonb_array_length (jsonb) int4
json_typeof (json) text
jsonb_typeof jsonb_pretty (jsonb) text
json_strip_nulls (json) json
jsonb_strip_nulls (jsonb) jsonb
jsonb_set jsonb_insert (jsonb text[] jsonb | bool) jsonb
jsonb_extract_path (jsonb text ...) jsonb?
jsonb_extract_path_text (jsonb text ...) text?
json_extract_path_text (json text ...) text?
jsonb_exists (jsonb text) bool
jsonb_path_exists (jsonb jsonpath | jsonb) bool?
jsonb_path_query_first jsonb_path_query_array (jsonb jsonpath | jsonb) jsonb?
to_tsvector (text) tsvector
to_tsvector (regconfig text) tsvector
to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery (text) tsquery
to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery (regconfig text) tsquery
setweight (tsvector any) tsvector
ts_rank ts_rank_cd (tsvector tsquery | int4) float4
ts_headline (text tsquery | text) text
ts_headline (regconfig text tsquery | text) text
nextval currval (regclass) int8
current_setting (text) text
current_setting (text bool) text?
set_config (text text bool) text!
version current_database () text
pg_notify (text text) void
pg_advisory_xact_lock (int8) void
pg_try_advisory_xact_lock (int8) bool
pg_try_advisory_xact_lock (int4 int4) bool
auth.uid () uuid?
auth.jwt () jsonb?
auth.role auth.email () text?
+ (timestamptz interval) timestamptz
+ (interval timestamptz) timestamptz
+ - (timestamp interval) timestamp
+ - (time interval) time
+ - (interval interval) interval
+ - (date int4) date
+ - (date interval) timestamp
+ (int4 date) date
+ (date time) timestamp
- (timestamptz timestamptz) interval
- (timestamptz interval) timestamptz
- (date date) int4
- (time time) interval
- (jsonb text) jsonb
- (jsonb int4) jsonb
- #- (jsonb text[]) jsonb
* (float8 interval) interval
* / (interval float8) interval
^ (float8 float8) float8
^ (numeric numeric) numeric
% ~ (text text) bool
|| (text text) text
|| (jsonb jsonb) jsonb
|| (bytea bytea) bytea
|| (tsvector tsvector) tsvector
-> (jsonb text) jsonb?
-> (jsonb int4) jsonb?
-> (json text) json?
-> (json int4) json?
->> (jsonb text) text?
->> (jsonb int4) text?
->> (json text) text?
->> (json int4) text?
#> (jsonb text[]) jsonb?
#> (json text[]) json?
#>> (jsonb text[]) text?
#>> (json text[]) text?
? (jsonb text) bool
?| ?& (jsonb text[]) bool
@@ (tsvector tsquery) bool
@@ (tsquery tsvector) bool
@@ (text tsquery) bool
<-> (vector vector) float8
"""
# Each is also null where it gets no row.
_AGGREGATES = """
min max any_value bit_and bit_or (T) T
sum (int2) int8
sum (int4) int8
sum (int8) numeric
avg stddev_pop var_pop (integer) numeric
sum avg stddev_pop var_pop (numeric) numeric
sum (float4) float4
sum avg stddev_pop var_pop (float8) float8
sum avg (interval) interval
stddev stddev_samp variance var_samp (integer) numeric?
stddev stddev_samp variance var_samp (numeric) numeric?
stddev stddev_samp variance var_samp (float8) float8?
corr covar_pop covar_samp regr_slope regr_intercept (float8 float8) float8?
bool_and bool_or every (bool) bool
string_agg (text text) text
json_agg (any) json!
jsonb_agg (any) jsonb!
json_object_agg (any any) json!
jsonb_object_agg (any any) jsonb!
"""
_WINDOW = """
row_number rank dense_rank () int8
percent_rank cume_dist () float8
ntile (int4) int4
"""
# Each gives a row for each of its results, and none for null.
_SETS = """
generate_series (int4 int4 | int4) int4!
generate_series (int8 int8 | int8) int8!
generate_series (numeric numeric | numeric) numeric!
generate_series (timestamptz timestamptz interval) timestamptz!
generate_series (timestamp timestamp interval) timestamp!
generate_subscripts (T[] int4) int4!
regexp_split_to_table string_to_table (text text) text!
json_array_elements (json) json!
jsonb_array_elements (jsonb) jsonb!
json_array_elements_text (json) text?
jsonb_array_elements_text (jsonb) text?
json_object_keys (json) text!
jsonb_object_keys (jsonb) text!
jsonb_path_query (jsonb jsonpath | jsonb) jsonb!
json_each json_each_text json_to_record json_to_recordset (json) record
json_populate_record json_populate_recordset (any json) record
jsonb_populate_record jsonb_populate_recordset (any jsonb) record
jsonb_each jsonb_each_text jsonb_to_record jsonb_to_recordset (jsonb) record
"""
_LINE = re.compile(r"(.+) \((.*)\) ([\w\[\]]+)([?!]?)")
_PREFERRED = ("float8", "text", "timestamptz")


@dataclass(frozen=True)
class Signature:
    arguments: tuple[str, ...]
    required: int
    is_variadic: bool
    result: str
    nulls: str

    def expected(self, count: int) -> tuple[str, ...] | None:
        """The types of this many arguments, if it takes that many."""
        if count < self.required or (count > len(self.arguments) and not self.is_variadic):
            return None
        return (self.arguments + self.arguments[-1:] * count)[:count]


def _read(table: str) -> dict[str, list[Signature]]:
    found = defaultdict(list)
    for names, arguments, result, nulls in _LINE.findall(table):
        types = tuple(word for word in arguments.split() if word not in ("|", "..."))
        required = min(len(arguments.partition("|")[0].split()), len(types))
        for name in names.split():
            found[name].append(Signature(types, required, "..." in arguments, result, nulls))
    return dict(found)


SIGNATURES = _read(_SCALAR + _AGGREGATES + _WINDOW + _SETS)
AGGREGATES = frozenset({*_read(_AGGREGATES), "count", "array_agg"})
SET_FUNCTIONS = frozenset({*_read(_SETS), "unnest"})


def call(name: str, arguments: Sequence[Value]) -> tuple[Value, list[Value]]:
    """The result, and what the function expects of each argument. Both may be unknown."""
    fitting = [
        (cost, index, signature, expected)
        for index, signature in enumerate(SIGNATURES.get(name, ()))
        if (expected := signature.expected(len(arguments))) is not None
        if (cost := _cost(expected, arguments)) is not None
    ]
    if not fitting:
        return UNKNOWN, [UNKNOWN] * len(arguments)
    _, _, signature, expected = min(fitting)
    pairs = list(zip(expected, arguments, strict=True))
    generic = [value.item() if t == "T[]" else value for t, value in pairs if t in ("T", "T[]")]
    same = merged(generic) if generic else UNKNOWN
    # concat_ws, format and string_agg pass over a null in their further arguments.
    strict = arguments[:1] if name in ("concat_ws", "format", "string_agg") else arguments
    nullable = {"?": True, "!": False}.get(signature.nulls, any(one.nullable for one in strict))

    def of(type_name: str) -> Value:
        if type_name in ("T", "T[]"):
            return UNKNOWN if same.is_untyped else same if type_name == "T" else same.array()
        return (
            UNKNOWN if type_name in ("any", "integer", "record") else Value(_type(type_name), False)
        )

    result = replace(of(signature.result), nullable=nullable, slots=(), is_literal=False)
    if name in ("abs", "bit_and", "bit_or"):
        result = Value(result.type, nullable)
    return result, list(map(of, expected))


@cache
def _type(name: str) -> SqlType:
    return SqlType(name.removesuffix("[]"), dimensions=name.count("[]"))


def _cost(expected: Sequence[str], arguments: Sequence[Value]) -> tuple[int, int] | None:
    """How many arguments need converting, and how many of those not to a preferred type."""
    converted = []
    for name, value in zip(expected, arguments, strict=True):
        if name == "any" or value.is_untyped:
            continue
        if value.type is None or (name == "T[]" and not value.type.dimensions):
            return None
        if name in ("T", "T[]") or _type(name) == SqlType(
            value.type.name, dimensions=value.type.dimensions
        ):
            continue
        if name == "integer" and value.type.name in INTEGERS:
            continue
        if not _converts(value.type, _type(name)):
            return None
        converted.append(name)
    return len(converted), sum(name not in _PREFERRED for name in converted)


def _converts(given: SqlType, wanted: SqlType) -> bool:
    if wanted.name in ("regconfig", "regclass"):
        return given.name in TEXTS
    if not are_alike(given, wanted):
        return False
    if given.name in INTEGERS and wanted.name in INTEGERS:
        return True  # An integer parameter is bound as whichever size the function takes.
    names = family(given)
    return names == TEXTS or names.index(given.name) <= names.index(wanted.name)


def arithmetic(left: SqlType, right: SqlType) -> SqlType | None:
    """The type of + - * / or % of two numbers."""
    names = {left.name, right.name}
    if not names <= set(NUMBERS) or left.dimensions or right.dimensions:
        return None
    widest = max(names, key=NUMBERS.index)
    return SqlType("float8" if widest == "float4" and len(names) > 1 else widest)
