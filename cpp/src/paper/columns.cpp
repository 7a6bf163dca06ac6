#include "paper/columns.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace neurocensus::paper {

Columns::Columns(const Scaled& counts, const Runner& runner)
    : least_losses_(&counts.least_losses), starts_{0}, line_(counts.num_cells()) {
  std::iota(line_.begin(), line_.end(), 0);
  // Each range of cells fills its own stretch of every column. No result depends on their order.
  const std::int64_t step = counts.num_cells() / runner.num_threads() + 1;
  std::vector<std::vector<std::int64_t>> next(runner.num_threads(),
                                              std::vector<std::int64_t>(counts.num_genes()));
  const auto for_each_count = [&](const auto& body) {
    runner.for_ranges(counts.num_cells(), step, [&](std::int64_t begin, std::int64_t end, int) {
      std::int64_t* own = next[begin / step].data();
      for (auto cell = static_cast<std::int32_t>(begin); cell < end; ++cell) {
        runner.poll();
        const Row row = counts.rows.row(cell);
        for (std::int64_t i = 0; i < row.size; ++i) {
          if (row.values[i] > 0) body(own[row.genes[i]]++, Entry{row.values[i], cell});
        }
      }
    });
  };
  for_each_count([](std::int64_t, Entry) {});
  for (std::int32_t g = 0; g < counts.num_genes(); ++g) {
    std::int64_t position = starts_.back();
    for (auto& range : next) position += std::exchange(range[g], position);
    starts_.push_back(position);
  }
  runner.resize(entries_, starts_.back());
  for_each_count([&](std::int64_t position, Entry entry) { entries_[position] = entry; });
}

std::vector<Columns::Part> Columns::group(const std::vector<const Members*>& groups,
                                          const Runner& runner) {
  const auto num_genes = static_cast<std::int64_t>(starts_.size()) - 1;
  const auto others = static_cast<std::int32_t>(groups.size());
  struct Target {
    std::int32_t group;
    std::int32_t place;
  };
  std::vector<Target> by_cell(line_.size(), {others, 0});
  std::vector<Part> parts;
  std::int32_t place = 0;
  for (std::int32_t k = 0; k < others; ++k) {
    parts.push_back({place, std::vector<Span>(num_genes), std::vector<double>(num_genes)});
    for (const std::int32_t cell : *groups[k]) by_cell[cell] = {k, place++};
  }
  std::vector<Target> targets;  // By old place.
  for (const std::int32_t cell : line_) {
    if (by_cell[cell].group == others) by_cell[cell].place = place++;
    targets.push_back(by_cell[cell]);
  }
  for (std::size_t cell = 0; cell < line_.size(); ++cell) {
    line_[by_cell[cell].place] = static_cast<std::int32_t>(cell);
  }
  runner.for_ranges(num_genes, 32, [&](std::int64_t begin, std::int64_t end, int) {
    std::vector<Entry> before;
    std::vector<std::int64_t> next(others + 1);
    std::vector<std::int64_t> losses(others + 1);
    for (auto g = begin; g < end; ++g) {
      before.assign(gene(g).begin(), gene(g).end());
      std::fill(next.begin(), next.end(), 0);
      std::fill(losses.begin(), losses.end(), 0);
      for (const Entry& entry : before) {
        const std::int32_t k = targets[entry.place].group;
        ++next[k];
        losses[k] += (*least_losses_)(entry.value);
      }
      std::int64_t position = starts_[g];
      for (std::int32_t k = 0; k < others; ++k) {
        parts[k].genes[g] = {entries_.data() + position, next[k]};
        parts[k].ceilings[g] = -LeastLosses::unit * static_cast<double>(losses[k]);
        position += std::exchange(next[k], position);
      }
      next[others] = position;
      for (const Entry& entry : before) {
        const Target target = targets[entry.place];
        entries_[next[target.group]++] = {entry.value, target.place};
      }
    }
  });
  return parts;
}

}  // namespace neurocensus::paper
