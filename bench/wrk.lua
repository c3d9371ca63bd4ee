-- Posts the bodies of a file in a circle, and counts the verdicts that were due and those that came.
-- A line of the file is a verdict, a space and a JSON object. The arguments are that file, the text that stands
-- before the verdict in an answer, and perhaps a seed, with which each body gets a random id.

local calls, place, before_verdict, with_ids, only_thread = {}, 0, nil, false, nil
local PLACEHOLDER = string.rep("#", 24)
due, got = {}, {}

function setup(thread)
  only_thread = thread
end

function init(args)
  before_verdict, with_ids = args[2], args[3] ~= nil
  math.randomseed(tonumber(args[3] or 0))
  for line in io.lines(args[1]) do
    local verdict, fields = line:match("^(%a+) {(.*)$")
    local id = with_ids and '"id":"' .. PLACEHOLDER .. '",' or ""
    local text = wrk.format("POST", nil, nil, "{" .. id .. fields)
    local head, tail = text:match("^(.-)" .. PLACEHOLDER .. "(.*)$")
    calls[#calls + 1] = { verdict = verdict, text = text, head = head, tail = tail }
  end
end

local function digits()
  return bit.tohex(math.random(0, 0x7fffffff))
end

function request()
  place = place % #calls + 1
  local call = calls[place]
  due[call.verdict] = (due[call.verdict] or 0) + 1
  return with_ids and call.head .. digits() .. digits() .. digits() .. call.tail or call.text
end

function response(status, _, body)
  local _, before = body:find(before_verdict, 1, true)
  local verdict = status == 200 and before and body:match("^%a+", before + 1) or "no verdict, status " .. status
  got[verdict] = (got[verdict] or 0) + 1
end

local function object(counts)
  local members = {}
  for verdict, count in pairs(counts) do
    members[#members + 1] = string.format('"%s":%d', verdict, count)
  end
  return "{" .. table.concat(members, ",") .. "}"
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"due":%s,"got":%s,"errors":%d,"duration":%d,"p50":%d,"p99":%d}',
    object(only_thread:get("due")), object(only_thread:get("got")),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    summary.duration, latency:percentile(50), latency:percentile(99)
  ))
end
