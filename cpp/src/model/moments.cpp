#include "model/moments.hpp"

#include <algorithm>
#include <utility>

#include "kernels/dispatch.hpp"

namespace neurocensus {
namespace {

/// Real genes are never quite Poisson, and vary together. The floors keep a few highly expressed
/// ones from outvoting the rest.
constexpr float min_marginal_dispersion = 0.05F;
constexpr float min_pooled_dispersion = 0.15F;
constexpr float max_dispersion = 1e5F;
/// The article's 1/r. It counts as much as 20 cells with one count expected in each.
constexpr float usual_dispersion = 0.5F;
constexpr float dispersion_prior_weight = 20;
/// A batch factor's prior is worth this many counts.
constexpr float factor_prior_counts = 8;
constexpr int factor_iterations = 6;

template <class T>
void add_to(std::vector<T>& total, const std::vector<T>& terms, T scale = 1) {
  for (std::size_t i = 0; i < total.size(); ++i) total[i] += scale * terms[i];
}

/// Adds the two sides of a moment equation for each gene's dispersion: the variance beyond
/// Poisson, and what that would be at a dispersion of 1. Both are in squared counts.
void add_dispersion_terms(const Moments& group, std::vector<float>& excess,
                          std::vector<float>& scale) {
  const GroupSize& size = group.size;
  const auto depth = static_cast<float>(size.depth / size.cells);
  const auto inverse_depth = static_cast<float>(1 / size.depth);
  const auto freedom = static_cast<float>(1 - size.square_depth / (size.depth * size.depth));
  for (std::size_t g = 0; g < excess.size(); ++g) {
    const float mean = group.counts[g] / group.exposures[g];
    const float square = mean * mean * group.square_exposures[g];
    excess[g] += depth * (group.pairs[g] - square + group.counts[g] * inverse_depth);
    scale[g] += depth * square * freedom;
  }
}

Arrays tally_cells(const PassCells& cells) {
  const auto kernels = kernels::select<kernels::Mixture>(cells.runner.instruction_set());
  const auto& depths = cells.input<float>("depths");
  cells.sum_by_group(cells.input<std::int32_t>("groups", 2), 2 * cells.source.num_genes(),
                     [&](std::int64_t entry, Row row, double* sums, int) {
                       kernels.tally_row(sums, row.genes, row.values, row.size,
                                         1.0 / depths[entry / 2], entry % 2 == 1 ? 1 : -1);
                     });
  return {};
}

Pass::Work prepare_tally(const Arrays& /*tables*/, const Runner& /*runner*/) { return tally_cells; }

}  // namespace

const Pass::Kind tally_pass{"tally", prepare_tally};

void tally(const CountSource& counts, const std::vector<Move>& moves, GroupSums& sums,
           const Runner& runner) {
  CellList cells;
  Arrays inputs;
  auto& depths = inputs.put<float>("depths", {});
  auto& groups = inputs.put<std::int32_t>("groups", {});
  for (const Move& move : moves) {
    cells.push_back(move.cell);
    depths.push_back(move.depth);
    groups.insert(groups.end(), {move.from, move.to});
  }
  counts.run({tally_pass, {}}, cells, inputs, sums, runner.nested());
  for (GeneSums& group : sums) group.resize(2 * counts.num_genes());
}

void GroupSize::add_cell(const Cells& all, std::int64_t cell) {
  const double d = all.depths[cell];
  cells += 1;
  depth += d;
  square_depth += d * d;
  if (batch_cells.empty()) return;
  batch_cells[all.batches[cell]] += 1;
  batch_depth[all.batches[cell]] += d;
}

std::vector<float> GroupSize::exposures(const std::vector<float>& factors, std::int64_t num_genes,
                                        int power) const {
  std::vector<float> sums(num_genes, factors.empty() ? static_cast<float>(depth) : 0);
  for (std::int64_t b = 0; b < length(factors) / num_genes; ++b) {
    if (batch_cells[b] == 0) continue;
    const auto own = static_cast<float>(batch_depth[b]);
    const float* factor = &factors[b * num_genes];
    for (std::int64_t g = 0; g < num_genes; ++g) {
      sums[g] += own * factor[g] * (power == 2 ? factor[g] : 1);
    }
  }
  return sums;
}

Moments::Moments(const Dataset& data, GroupSize group, const GeneSums& sums,
                 const std::vector<float>& factors)
    : size(std::move(group)),
      counts(data.num_genes()),
      pairs(counts.size()),
      exposures(size.exposures(factors, data.num_genes())),
      square_exposures(size.exposures(factors, data.num_genes(), 2)) {
  for (std::size_t g = 0; g < counts.size(); ++g) {
    const float used = data.depth_weights[g] > 0 ? 1 : 0;
    counts[g] = used * static_cast<float>(sums[2 * g]);
    pairs[g] = used * static_cast<float>(sums[2 * g + 1]);
  }
}

Moments measure(const Dataset& data, const CellList& cells, const std::vector<float>& factors,
                const Runner& runner) {
  GroupSize size(data.num_batches());
  std::vector<Move> moves;
  for (const std::int64_t cell : cells) {
    size.add_cell(data.cells, cell);
    moves.push_back({cell, unassigned, 0, data.cells.depths[cell]});
  }
  GroupSums sums(1);
  tally(*data.counts, moves, sums, runner);
  return {data, std::move(size), sums[0], factors};
}

std::vector<float> marginal_dispersions(const Moments& group) {
  std::vector<float> excess(group.counts.size());
  std::vector<float> scale(excess.size(), 1e-12F);
  add_dispersion_terms(group, excess, scale);
  for (std::size_t g = 0; g < excess.size(); ++g) {
    excess[g] = std::min(std::max(excess[g] / scale[g], min_marginal_dispersion), max_dispersion);
  }
  return excess;
}

void PooledDispersions::add(const Moments& group) { add_dispersion_terms(group, excess_, scale_); }

void PooledDispersions::add(const PooledDispersions& other) {
  add_to(excess_, other.excess_);
  add_to(scale_, other.scale_);
}

std::vector<float> PooledDispersions::values() const {
  std::vector<float> values(excess_.size());
  for (std::size_t g = 0; g < values.size(); ++g) {
    const float value = (excess_[g] + dispersion_prior_weight * usual_dispersion) /
                        (scale_[g] + dispersion_prior_weight);
    values[g] = std::min(std::max(value, min_pooled_dispersion), max_dispersion);
  }
  return values;
}

std::vector<float> fit_batch_factors(const Dataset& data, const std::vector<GroupSize>& sizes,
                                     const GroupSums& sums, const GroupSums& batch_sums,
                                     const Runner& runner) {
  constexpr std::int64_t tile = 128;
  using Tile = std::vector<float>;
  const std::int64_t num_genes = data.num_genes();
  const std::int32_t num_batches = data.num_batches();
  std::vector<float> result(num_batches * num_genes, 1);
  runner.for_ranges(num_genes, tile, [&](std::int64_t begin, std::int64_t end, int) {
    std::vector<Tile> factors(num_batches, Tile(end - begin, 1));
    std::vector<Tile> expected;
    Tile means;
    for (int iteration = 0; iteration < factor_iterations; ++iteration) {
      expected.assign(num_batches, Tile(end - begin));
      for (std::size_t k = 0; k < sizes.size(); ++k) {
        const auto each_batch = [&](const auto& action) {
          for (std::int32_t b = 0; b < num_batches; ++b) {
            if (sizes[k].batch_cells[b] > 0) action(b, static_cast<float>(sizes[k].batch_depth[b]));
          }
        };
        means.assign(end - begin, 0);
        each_batch([&](std::int32_t b, float depth) { add_to(means, factors[b], depth); });
        for (auto g = begin; g < end; ++g) {
          means[g - begin] = static_cast<float>(sums[k][2 * g]) / means[g - begin];
        }
        each_batch([&](std::int32_t b, float depth) { add_to(expected[b], means, depth); });
      }
      for (std::int32_t b = 0; b < num_batches; ++b) {
        for (auto g = begin; g < end; ++g) {
          const auto i = g - begin;
          const float factor = (static_cast<float>(batch_sums[b][2 * g]) + factor_prior_counts) /
                               (expected[b][i] + factor_prior_counts);
          result[b * num_genes + g] = factors[b][i] = std::min(std::max(factor, 1e-3F), 1e3F);
        }
      }
    }
  });
  return result;
}

}  // namespace neurocensus
