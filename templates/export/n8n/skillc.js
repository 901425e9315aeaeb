'use strict';
// Turns a node's fields into a request. The plans are data: nothing in them is evaluated.

const DELIMITERS = { spaceDelimited: '%20', pipeDelimited: '%7C' };

const text = (value) => (typeof value === 'string' ? value : JSON.stringify(value));
const escaped = (value) => encodeURIComponent(text(value));
const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

// What the fields hold. `source` is the value as JSON text, which keeps every typed digit.
function given(node, routes) {
  const optional = node.getNodeParameter('additionalFields', {});
  return routes.flatMap((route) => {
    const held = route.optional ? optional[route.field] : node.getNodeParameter(route.field, null);
    if (held === undefined) return [];
    const source = route.json && typeof held === 'string' ? held : JSON.stringify(held);
    try {
      return [{ ...route, source, value: JSON.parse(source) }];
    } catch {
      throw new Error(`The field "${route.field}" does not hold valid JSON`);
    }
  });
}

function pieces({ value, explode }, encode) {
  if (!isObject(value)) return [value].flat().map(encode);
  const entries = Object.entries(value).map((entry) => entry.map(encode));
  return explode ? entries.map((entry) => entry.join('=')) : entries.flat();
}

// A query or cookie parameter as name=value pairs, in its OpenAPI style.
function pairs(field) {
  const { value, style, explode } = field;
  const name = encodeURIComponent(field.name);
  if (style === 'json') return [`${name}=${escaped(field.source)}`];
  if (style === 'deepObject' && isObject(value)) {
    return Object.entries(value).flatMap(([key, inner]) =>
      pairs({ ...field, name: `${field.name}[${key}]`, value: inner, explode: true }),
    );
  }
  const parts = pieces(field, escaped);
  if (!explode) return [`${name}=${parts.join(DELIMITERS[style] ?? ',')}`];
  return isObject(value) ? parts : parts.map((part) => `${name}=${part}`);
}

function segment(field) {
  if (field.style === 'json') return escaped(field.source);
  if (field.style === 'matrix') return pairs(field).map((pair) => `;${pair}`).join('');
  const parts = pieces(field, escaped);
  return field.style === 'label' ? `.${parts.join(field.explode ? '.' : ',')}` : parts.join(',');
}

function path(template, fields) {
  const filled = template.replace(/\{(\w+)\}/g, (_, name) => {
    const field = fields.find((each) => each.field === name);
    const spelled = field && field.value !== null ? segment(field) : '';
    // These would name another path, and so another operation.
    if (['', '.', '..'].includes(spelled)) throw new Error(`The field "${name}" needs a value`);
    return spelled;
  });
  const query = fields.filter((each) => each.place === 'query' && each.value !== null).flatMap(pairs);
  return query.length ? `${filled}?${query.join('&')}` : filled;
}

function form(value, { spelling, mediaType, files }) {
  const entries = Object.entries(value).flatMap(([name, each]) =>
    [each].flat().map((item) => [name, text(item)]),
  );
  if (spelling === 'form') return [new URLSearchParams(entries).toString(), mediaType];
  const boundary = globalThis.crypto.randomUUID();
  const parts = entries.flatMap(([name, content]) => {
    const quoted = name.replace(/["\r\n]/g, encodeURIComponent);
    const file = files.includes(name) ? `; filename="${quoted}"` : '';
    const head = `--${boundary}\r\nContent-Disposition: form-data; name="${quoted}"${file}\r\n\r\n`;
    return [Buffer.from(head), Buffer.from(content, file ? 'base64' : 'utf8'), Buffer.from('\r\n')];
  });
  const content = Buffer.concat([...parts, Buffer.from(`--${boundary}--\r\n`)]);
  return [content, `multipart/form-data; boundary=${boundary}`];
}

// The body and its media type, or nothing.
function body(plan, fields) {
  const whole = fields.find((each) => each.place === 'body');
  const members = fields.filter((each) => each.place === 'member');
  if (!whole) {
    const listed = members.map((each) => `${JSON.stringify(each.name)}:${each.source}`);
    return listed.length || plan?.required ? [`{${listed.join(',')}}`, plan.mediaType] : [];
  }
  if (plan.spelling === 'json') return [whole.source, plan.mediaType];
  if (plan.spelling === 'text') return [whole.value, plan.mediaType];
  if (plan.spelling === 'base64') return [Buffer.from(whole.value, 'base64'), plan.mediaType];
  return form(whole.value, plan);
}

function headers(fields) {
  const set = fields.filter((each) => each.value !== null);
  const found = set
    .filter((each) => each.place === 'headers')
    .map((each) => [each.name, each.style === 'json' ? each.source : pieces(each, text).join(',')]);
  const cookies = set.filter((each) => each.place === 'cookies').flatMap(pairs);
  return Object.fromEntries(cookies.length ? [...found, ['Cookie', cookies.join('; ')]] : found);
}

function sender(plan) {
  return async function send(request) {
    const fields = given(this, plan.routes);
    const [content, mediaType] = body(plan.body, fields);
    return {
      ...request,
      url: path(request.url, fields),
      headers: { ...request.headers, ...headers(fields), ...(mediaType && { 'Content-Type': mediaType }) },
      body: content,
      disableFollowRedirect: true,
      ignoreHttpStatusErrors: this.getNodeParameter('options.fullResponse', false),
    };
  };
}

async function receive(_, { statusCode, headers, body }) {
  if (this.getNodeParameter('options.fullResponse', false)) {
    return [{ json: { statusCode, headers, body } }];
  }
  if (body === '' || body === undefined) return [{ json: { statusCode } }];
  return [body].flat().map((each) => ({ json: isObject(each) ? each : { result: each } }));
}

// Completes each operation's routing with the steps above.
exports.declare = function declare(description, plans) {
  for (const { value, routing } of description.properties[0].options) {
    routing.send = { preSend: [sender(plans[value])] };
    routing.output = { postReceive: [receive] };
  }
  return description;
};
