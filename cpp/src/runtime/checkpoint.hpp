#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/random.hpp"

namespace neurocensus {

constexpr std::int64_t any_size = -1;

[[noreturn]] inline void damaged_checkpoint() {
  throw std::invalid_argument("The checkpoint is damaged. Delete it to start again.");
}

template <class T>
const std::vector<T>& saved_array(const std::map<std::string, std::vector<T>>& arrays,
                                  const std::string& name, std::int64_t size) {
  const auto entry = arrays.find(name);
  if (entry == arrays.end() ||
      (size != any_size && static_cast<std::int64_t>(entry->second.size()) != size)) {
    damaged_checkpoint();
  }
  return entry->second;
}

/// Mixes numbers of at most 8 bytes into a hash.
template <class T>
[[nodiscard]] std::uint64_t hash_of(const std::vector<T>& values, std::uint64_t hash = 0) {
  for (const T& value : values) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    hash = scramble(hash + 1) ^ bits;
  }
  return scramble(hash + values.size());
}

}  // namespace neurocensus
