-- For wrk. The body is on standard input, and the argument is a bearer token.
function init(arguments)
  wrk.method = "POST"
  wrk.body = io.read("*a")
  wrk.headers["Content-Type"] = "application/json"
  wrk.headers["Idempotency-Key"] = "benchmark"
  wrk.headers["Authorization"] = "Bearer " .. arguments[1]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests": %d, "microseconds": %d, "p50": %d, "p99": %d, "errors": %d}',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
