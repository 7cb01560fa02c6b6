-- Posts the signed bodies of a file in turn, each under a delivery id of its own.
local heads, tails, sent = {}, {}, 0

function init(args)
  for line in io.lines(args[1]) do
    local signature, body = line:match("^(%S+) (.*)$")
    local headers = {
      ["Content-Type"] = "application/json",
      ["Authorization"] = "Bearer " .. args[3],
      ["X-GitHub-Event"] = "push",
      ["X-GitHub-Delivery"] = "@id@",
      ["X-Hub-Signature-256"] = signature,
    }
    local head, tail = wrk.format("POST", nil, headers, body):match("^(.-)@id@(.*)$")
    heads[#heads + 1], tails[#tails + 1] = head .. args[2] .. "-", tail
  end
end

function request()
  sent = sent + 1
  local turn = sent % #heads + 1
  return heads[turn] .. sent .. tails[turn]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("\n%d %d %d %d", summary.requests, summary.duration, latency:percentile(99), failed))
end
