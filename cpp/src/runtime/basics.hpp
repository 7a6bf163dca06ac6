#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace neurocensus {

/// Each item's group, numbered from 0, or -1 for none.
using Labels = std::vector<std::int32_t>;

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

/// The value below which this share of them lie. There must be some, and `share` is below 1.
template <class T>
[[nodiscard]] T quantile(std::vector<T> values, double share) {
  const auto at = values.begin() + static_cast<std::ptrdiff_t>(share * length(values));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// For each label from 0, the places that have it.
template <class Index = std::int64_t>
[[nodiscard]] std::vector<std::vector<Index>> members_of(const std::vector<std::int32_t>& labels) {
  std::vector<std::vector<Index>> members;
  for (Index i = 0; i < length(labels); ++i) {
    if (labels[i] >= length(members)) members.resize(labels[i] + 1);
    if (labels[i] >= 0) members[labels[i]].push_back(i);
  }
  return members;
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

/// Label k becomes `numbers[k]`, and -1 stays.
inline void relabel(Labels& labels, const Labels& numbers) {
  for (std::int32_t& label : labels) label = label < 0 ? label : numbers[label];
}

/// Renumbers labels in the order of their first item, and returns their number. -1 stays.
inline std::int32_t compact(Labels& labels) {
  Labels numbers;
  std::int32_t count = 0;
  for (std::int32_t& label : labels) {
    if (label < 0) continue;
    if (label >= length(numbers)) numbers.resize(label + 1, -1);
    if (numbers[label] < 0) numbers[label] = count++;
    label = numbers[label];
  }
  return count;
}

/// Items that are joined into sets, each known by its first item.
class Sets {
 public:
  explicit Sets(std::int64_t count) : parents_(sequence(count)) {}

  std::int32_t find(std::int32_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }
  void join(std::int32_t first, std::int32_t second) {
    first = find(first);
    second = find(second);
    parents_[std::max(first, second)] = std::min(first, second);
  }
  [[nodiscard]] Labels labels() {
    Labels labels(parents_.size());
    for (std::int32_t item = 0; item < length(labels); ++item) labels[item] = find(item);
    compact(labels);
    return labels;
  }

 private:
  Labels parents_;
};

}  // namespace neurocensus
