#pragma once

#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace neurocensus {

/// For the caller's mistakes only: Python shows `std::invalid_argument` to users as bad input.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

/// Refuses tables for `count` groups that would not fit in this machine's memory.
void require_memory(double bytes, std::int64_t count, const char* groups);

template <class T>
[[nodiscard]] std::int64_t length(const std::vector<T>& values) {
  return static_cast<std::int64_t>(values.size());
}

/// 0, 1, ..., count - 1.
template <class T = std::int32_t>
[[nodiscard]] std::vector<T> sequence(std::int64_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

/// The values at the given places.
template <class T, class Index>
[[nodiscard]] std::vector<T> pick(const std::vector<T>& values, const std::vector<Index>& places) {
  std::vector<T> picked;
  picked.reserve(places.size());
  for (const Index place : places) picked.push_back(values[place]);
  return picked;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

/// For each of `order`, its position there.
[[nodiscard]] inline std::vector<std::int32_t> positions(const std::vector<std::int32_t>& order) {
  std::vector<std::int32_t> result(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) result[order[i]] = static_cast<std::int32_t>(i);
  return result;
}

/// Numbers sets from 0, given the first member of each item's set.
[[nodiscard]] inline std::vector<std::int32_t> number_sets(std::vector<std::int32_t> firsts) {
  std::int32_t next = 0;
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    firsts[i] = firsts[i] == static_cast<std::int32_t>(i) ? next++ : firsts[firsts[i]];
  }
  return firsts;
}

}  // namespace neurocensus
