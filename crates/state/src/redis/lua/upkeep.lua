-- expiry:clock   a time that has certainly come, for gateways that start

local MAX_SWEPT = 256

-- Deletes some of what has expired. Returns whether there may be more.
local function sweep(retention)
  local left = MAX_SWEPT
  for _, name in ipairs(call('ZRANGEBYSCORE', expiries, '-inf', digits(certain), 'LIMIT', 0, left)) do
    call('ZREM', expiries, name)
    local id = name:match('^a2a%-gate:webhook:(.*)')
    if id then remove_webhook(id, call('HGET', name, 'owner')) else call('DEL', name) end
    left = left - 1
  end
  for _, owner in ipairs(call('ZRANGEBYSCORE', owners, '-inf', digits(certain - retention), 'LIMIT', 0, left)) do
    call('ZREM', owners, owner)
    left = left - math.max(1, expire_tasks(owner, retention, left))
    local oldest = call('ZRANGE', key('seen', owner), 0, 0, 'WITHSCORES')[2]
    if oldest then call('ZADD', owners, oldest, owner) end
    if left <= 0 then break end
  end
  return left <= 0
end

function operations.sweep()
  return sweep(number()) and 1 or 0
end

-- Fails if the server takes no writes: it is a replica, is full, or cannot persist. Returns the number
-- of undelivered notifications, and whether this is the first probe that the server knows of.
function operations.probe()
  local last = key('expiry', 'clock')
  local is_first = call('SETNX', last, digits(certain))
  if math.abs(certain - call('GET', last)) > 60000000 then call('SET', last, digits(certain)) end
  return { tonumber(call('HGET', key('outbox', 'count'), 'all')) or 0, is_first }
end

