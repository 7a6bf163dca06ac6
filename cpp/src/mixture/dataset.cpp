#include "mixture/dataset.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>

#include "counts/row_source.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace {

constexpr std::int32_t max_groups = 5000;
/// Cells fetched from a remote source in one call.
constexpr std::size_t wave_cells = 30000;

}  // namespace

CellList Dataset::used_cells() const {
  CellList list;
  for (std::int64_t cell = 0; cell < num_cells(); ++cell) {
    if (cells.depths[cell] > 0) list.push_back(cell);
  }
  return list;
}

Cells Dataset::cells_of(const CellList& list) const {
  Cells subset;
  for (const std::int64_t cell : list) {
    subset.depths.push_back(cells.depths[cell]);
    if (!cells.batches.empty()) subset.batches.push_back(cells.batches[cell]);
  }
  return subset;
}

std::int32_t count_groups(const std::vector<std::int32_t>& labels, std::int64_t num_cells,
                          const char* what) {
  if (static_cast<std::int64_t>(labels.size()) != num_cells) {
    throw std::invalid_argument(std::string("There must be one ") + what + " for each cell.");
  }
  std::int32_t count = 0;
  for (const std::int32_t label : labels) {
    if (label < unassigned || label >= max_groups) {
      throw std::invalid_argument(std::string("A ") + what +
                                  " is out of range: there may be at most " +
                                  std::to_string(max_groups) + " different ones.");
    }
    count = std::max(count, label + 1);
  }
  return count;
}

CellList draw(const CellList& cells, std::int64_t count, std::uint64_t seed, std::uint64_t item) {
  Random random(seed, item);
  CellList drawn;
  auto left = static_cast<std::int64_t>(cells.size());
  for (const std::int64_t cell : cells) {
    if (random.below(left--) < count - static_cast<std::int64_t>(drawn.size())) {
      drawn.push_back(cell);
    }
  }
  return drawn;
}

void for_each_sample(const CountSource& counts, const std::vector<CellList>& lists,
                     const Runner& runner, const std::function<void(std::int64_t, Sample)>& body) {
  // Largest first, so that no thread is left with a long task at the end.
  std::vector<std::int64_t> order(lists.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto i, auto j) { return lists[i].size() > lists[j].size(); });
  if (!counts.is_remote()) {
    return runner.for_each(static_cast<std::int64_t>(order.size()), [&](std::int64_t i, int) {
      body(order[i], counts.fetch(lists[order[i]], runner.nested()));
    });
  }
  for (std::size_t first = 0; first < order.size();) {
    CellList cells;
    std::vector<CellList> rows;
    for (auto i = first; i < order.size() && cells.size() < wave_cells; ++i) {
      const CellList& list = lists[order[i]];
      CellList& row = rows.emplace_back(list.size());
      std::iota(row.begin(), row.end(), static_cast<std::int64_t>(cells.size()));
      cells.insert(cells.end(), list.begin(), list.end());
    }
    const Sample wave = counts.fetch(cells, runner.nested());
    for_each_sample(RowSource(wave), rows, runner, [&](std::int64_t i, Sample sample) {
      body(order[first + i], std::move(sample));
    });
    first += rows.size();
  }
}

}  // namespace neurocensus
