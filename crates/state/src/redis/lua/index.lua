-- tasks:OWNER            each task's entry, by its tag
-- order:OWNER            the cursor of each task: status time, then tag
-- context:OWNER:CONTEXT  the same for one context
-- seen:OWNER             each task's tag, scored by when it was seen
-- expiry:owners          each owner, scored by when its oldest task was seen
-- An entry is a cursor (16 bytes), a context tag (16), the state (1), whether the time is the
-- agent's (1), when it was seen (8), and then the row.

local owners = key('expiry', 'owners')

local function fields(entry)
  local time, tag, context, state, stamped, seen = struct.unpack('>I8c8c16BBI8', entry)
  return { cursor = entry:sub(1, 16), time = time, tag = tag, context = context, state = state,
    stamped = stamped == 1, seen = seen }
end

local function remove_task(owner, tag)
  local entry = call('HGET', key('tasks', owner), tag)
  call('ZREM', key('seen', owner), tag)
  if not entry then return end
  local old = fields(entry)
  call('HDEL', key('tasks', owner), tag)
  call('ZREM', key('order', owner), old.cursor)
  call('ZREM', key('context', owner .. ':' .. old.context), old.cursor)
end

-- Returns how many it removed. An owner's keys go with its last task.
local function expire_tasks(owner, retention, most)
  local expired = call('ZRANGEBYSCORE', key('seen', owner), '-inf', digits(certain - retention), 'LIMIT', 0, most)
  for _, tag in ipairs(expired) do remove_task(owner, tag) end
  return #expired
end

-- `Status::supersedes`, with `Replace` of index.rs.
local function supersedes(new, old, replace)
  if replace == 2 then return false end
  if new.stamped and old.stamped and new.time ~= old.time then return new.time > old.time end
  return new.state ~= old.state and replace == 0
end

-- Stores an entry if it is news, and moves the reservation, if any, to the task.
function operations.record()
  local owner, retention, entry, replace = take(), number(), take(), number()
  local new, tasks = fields(entry), key('tasks', owner)
  local stored = call('HGET', tasks, new.tag)
  local old = stored and fields(stored)
  if not old or old.seen + retention <= new.seen or supersedes(new, old, replace) then
    -- A full server refuses only a script's first write, so the one that needs room comes first.
    call('HSETNX', tasks, new.tag, entry)
    if old then
      remove_task(owner, new.tag)
      call('HSET', tasks, new.tag, entry)
    end
    local order, context, seen = key('order', owner), key('context', owner .. ':' .. new.context), key('seen', owner)
    call('ZADD', order, 0, new.cursor)
    call('ZADD', context, 0, new.cursor)
    call('ZADD', seen, digits(new.seen), new.tag)
    call('ZADD', owners, 'NX', digits(new.seen), owner)
    -- An earlier release gave these a time to live.
    for _, name in ipairs({ tasks, order, context, seen }) do call('PERSIST', name) end
  end

  -- `Slots::track` of slots.rs.
  local principal, set, idle, sent, reservation = take(), take(), take(), flag(), take()
  if not principal then return end
  local slots, paused = key('slots', principal), key('paused', principal)
  local counts = sent or is_held(slots, new.tag) or is_held(paused, new.tag)
  call('ZREM', slots, new.tag, reservation or new.tag)
  call('ZREM', paused, new.tag)
  if reservation then call('DEL', key('resumed', reservation)) end
  if counts and set ~= '' then hold(key(set, principal), new.tag, idle + 1) end
end

function operations.forget()
  remove_task(take(), take())
end

-- Returns the total, the entries, and the cursor at which it stopped early, if it did.
function operations.list()
  local owner, retention, context = take(), number(), take()
  local before, limit, budget = take(), number(), number()
  expire_tasks(owner, retention, 256)
  local order = context == '' and key('order', owner) or key('context', owner .. ':' .. context)
  local total, entries = call('ZCARD', order), {}
  while true do
    local cursors = call('ZREVRANGEBYLEX', order, '(' .. before, '-', 'LIMIT', 0, math.max(limit, 64))
    if #cursors == 0 then return { total, entries, '' } end
    for _, cursor in ipairs(cursors) do
      local entry = call('HGET', key('tasks', owner), cursor:sub(9))
      local task = entry and fields(entry)
      if task and task.seen + retention > certain then
        entries[#entries + 1] = entry
      end
      before, budget = cursor, budget - 1
      if #entries == limit or budget == 0 then return { total, entries, cursor } end
    end
  end
end

