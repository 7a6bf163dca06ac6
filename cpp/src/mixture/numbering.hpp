#pragma once

#include <cstdint>
#include <vector>

namespace neurocensus {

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
