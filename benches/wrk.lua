-- Sends the requests of a file in turn, and ends with a line: the rate, p99 in microseconds, errors.
local requests, count, at = {}, 0, 0

function init(args)
  for one in io.open(args[1], "rb"):read("*a"):gmatch("(%Z+)%z") do
    count = count + 1
    requests[count] = one
  end
end

function request()
  at = at % count + 1
  return requests[at]
end

function done(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
