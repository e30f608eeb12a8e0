-- Times and spans are in microseconds.
local call = redis.call
local operations = {}

-- Arguments are read in order.
local taken = 0
local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function number() return tonumber(take()) end
local function flag() return take() == '1' end

local operation, expected, doubt = take(), number(), number()

-- All gateways go by this server's clock. Each says what time it expects, and that is used while the
-- clock has taken a step that the gateway does not believe yet; see clock.rs.
local clock = call('TIME')
local server_time = clock[1] * 1000000 + clock[2]
local now = math.abs(server_time - expected) <= 2000000 and server_time or expected
local certain = now - doubt

local function key(kind, name) return 'a2a-gate:' .. kind .. ':' .. name end
local function digits(value) return string.format('%.0f', value) end
local function millis(span) return digits(math.max(1, math.ceil(span / 1000))) end

-- Has Redis keep a short-lived key for at least this long.
local function keep(name, span)
  if call('PTTL', name) < span / 1000 then call('PEXPIRE', name, millis(span)) end
end

-- Redis would expire a key the moment its clock jumped. So keys that must last have no time to live:
-- they are listed here by when they expire, and `operations.sweep` deletes them.
local expiries = key('expiry', 'keys')

local function expire_at(name, time)
  call('ZADD', expiries, digits(time), name)
  call('PERSIST', name)
end

-- A key that an earlier release wrote has a time to live instead.
local function expiry_of(name)
  return tonumber(call('ZSCORE', expiries, name)) or now + call('PTTL', name) * 1000
end

