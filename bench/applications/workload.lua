-- Usage: lua workload.lua ROUNDS
-- Everyday Lua: text, tables, objects, floats, coroutines, errors and the compiler. Each round prints
-- one checksum for each.

local seed = 1
local function random(limit)
  seed = seed * 6364136223846793005 + 1442695040888963407
  return (seed >> 33) % limit + 1
end

local function hash(text)
  local sum = 0
  for at = 1, #text do sum = (sum * 31 + text:byte(at)) & 0xffffffff end
  return sum
end

local syllables = { "an", "ber", "co", "dy", "el", "fro", "gu", "hi", "is", "jo", "ka", "lum" }
local function word()
  local parts = {}
  for i = 1, random(3) do parts[i] = syllables[random(#syllables)] end
  return table.concat(parts)
end

local function index_words()
  local text, counts, words = {}, {}, {}
  for i = 1, 6000 do text[i] = word() .. (i % 9 == 0 and "." or "") end
  text = table.concat(text, " "):gsub("%. (%l)", function(first) return ".\n" .. first:upper() end)
  for found in text:gmatch("%a+") do counts[found] = (counts[found] or 0) + 1 end
  for found in pairs(counts) do words[#words + 1] = found end
  table.sort(words, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
  return hash(table.concat(words, ","))
end

local function serialise(value)
  if type(value) ~= "table" then return string.format("%q", value) end
  local parts = {}
  for i, item in ipairs(value) do parts[i] = serialise(item) end
  return "{" .. table.concat(parts, ",") .. "}"
end

local function tree(depth)
  if depth == 0 then return ({ word(), random(1000), random(1000) / 7, true })[random(4)] end
  return { tree(depth - 1), tree(depth - 1), tree(depth - 1) }
end

local function compile_data()
  local source = serialise(tree(7))
  local dumped = string.dump(assert(load("return " .. source)))
  assert(serialise(load(dumped)()) == source)
  return hash(source)
end

local Vector = {}
local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
Vector.__index = Vector
Vector.__add = function(a, b) return vector(a.x + b.x, a.y + b.y) end
Vector.__mul = function(a, factor) return vector(a.x * factor, a.y * factor) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

local function orbit()
  local place, speed = vector(1, 0), vector(0, 1 + random(100) / 1000)
  for _ = 1, 5000 do
    speed = speed + place * (-0.01 / place:length() ^ 3)
    place = place + speed * 0.01
  end
  return hash(string.pack("dd", place.x, place.y))
end

local function primes(limit)
  return coroutine.wrap(function()
    local composite = {}
    for n = 2, limit do
      if not composite[n] then
        coroutine.yield(n)
        for multiple = n * n, limit, n do composite[multiple] = true end
      end
    end
  end)
end

local function catch_errors()
  local sum = 0
  for prime in primes(30000 + random(1000)) do
    local ok, result = pcall(function()
      local _ <close> = setmetatable({}, { __close = function() sum = sum + 1 end })
      if prime % 4 == 1 then error({ code = prime }) end
      return prime // 3
    end)
    sum = sum + (ok and result or result.code)
  end
  return sum
end

for round = 1, tonumber(arg[1]) do
  print(round, index_words(), compile_data(), orbit(), catch_errors())
end
