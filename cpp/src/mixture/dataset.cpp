#include "mixture/dataset.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>

#include "counts/row_source.hpp"
#include "mixture/moments.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t weight_sample_cells = 2000;
constexpr std::int32_t max_groups = 5000;
/// Cells fetched from a remote source in one call.
constexpr std::size_t wave_cells = 30000;

std::vector<float> as_weights(const std::vector<std::uint8_t>& mask, std::int64_t size,
                              const std::string& what) {
  if (!mask.empty() && static_cast<std::int64_t>(mask.size()) != size) {
    throw std::invalid_argument("The " + what + " mask must have one entry per " + what + ".");
  }
  std::vector<float> weights(size, 1);
  for (std::size_t i = 0; i < mask.size(); ++i) weights[i] = mask[i] != 0 ? 1 : 0;
  if (std::count(weights.begin(), weights.end(), 1.0F) == 0) {
    throw std::invalid_argument("There are no " + what + "s to analyse.");
  }
  return weights;
}

void weigh_genes(const Sample& sample, std::vector<float>& weights, const Runner& runner) {
  const RowSource source(sample);
  const Dataset data{&source, {source.depths(weights, runner.nested()), {}}, weights, 1, {}, {}};
  const CellList cells = data.used_cells();
  if (cells.size() < 2) return;
  const Moments all = measure(data, cells, {}, runner);
  const auto dispersions = marginal_dispersions(all);
  double total = 0;
  double weighted = 0;
  for (std::size_t g = 0; g < weights.size(); ++g) {
    weights[g] /= static_cast<float>(1 + dispersions[g] * (all.counts[g] / all.size.cells));
    total += all.counts[g];
    weighted += static_cast<double>(weights[g]) * all.counts[g];
  }
  for (float& weight : weights) weight *= static_cast<float>(total / weighted);
}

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

Dataset prepare(const CountSource& counts, const Design& design, std::uint64_t seed,
                const Runner& runner) {
  const auto wanted = as_weights(design.cell_mask, counts.num_cells(), "cell");
  Dataset data{&counts, {wanted, {}}, as_weights(design.gene_mask, counts.num_genes(), "gene"),
               1,       {},           {}};
  const std::int32_t num_batches =
      design.batches.empty() ? 0 : count_groups(design.batches, counts.num_cells(), "batch");
  runner.report("Checking counts", 0, 0);
  weigh_genes(counts.fetch(draw(data.used_cells(), weight_sample_cells, seed, 0), runner.nested()),
              data.depth_weights, runner);
  data.cells.depths = counts.depths(data.depth_weights, runner.nested());
  for (std::size_t cell = 0; cell < wanted.size(); ++cell) data.cells.depths[cell] *= wanted[cell];

  const CellList cells = data.used_cells();
  if (cells.empty()) throw std::invalid_argument("Every cell is empty: there are no counts.");
  auto depths = data.cells_of(cells).depths;
  const auto median = depths.begin() + static_cast<std::ptrdiff_t>(depths.size() / 2);
  std::nth_element(depths.begin(), median, depths.end());
  data.typical_depth = *median;
  if (num_batches > 1) {
    data.cells.batches = design.batches;
    data.batch_shares.resize(num_batches);
    for (const std::int64_t cell : cells) {
      if (design.batches[cell] < 0) throw std::invalid_argument("Every cell needs a batch.");
      data.batch_shares[design.batches[cell]] += 1 / static_cast<double>(cells.size());
    }
  }
  return data;
}

CellList draw(const CellList& cells, std::int64_t count, std::uint64_t seed, std::uint64_t item) {
  Random random(seed, item);
  CellList drawn;
  auto left = static_cast<std::int64_t>(cells.size());
  for (const std::int64_t cell : cells) {
    if (random.below(left--) < count - static_cast<std::int64_t>(drawn.size()))
      drawn.push_back(cell);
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
