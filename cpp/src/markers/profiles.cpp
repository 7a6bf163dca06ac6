#include "markers/profiles.hpp"

#include <mutex>

#include "counts/scaled.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t cells_for_depth = 100;
constexpr double least_kept_detection = 0.08;

double total_of(Row row, const std::vector<float>& weights) {
  double total = 0;
  for (std::int64_t i = 0; i < row.size; ++i) total += weights[row.genes[i]] * row.values[i];
  return total;
}

/// Adds the cells that have counts to `sums`, and returns their number.
double add_cells(const SparseRows& rows, const std::vector<float>& weights, double typical,
                 std::vector<GeneTerms<float>>& sums) {
  const Transform log1p = [](double x) { return portable::log(1 + x); };
  std::vector<float> logs(rows.num_genes);
  double cells = 0;
  for (std::int64_t cell = 0; cell < rows.num_cells(); ++cell) {
    const Row row = rows.row(cell);
    const double depth = total_of(row, weights) / typical;
    if (depth == 0) continue;
    ++cells;
    transform_row(row, depth, log1p, logs.data());
    const auto scale = static_cast<float>(1 / depth);
    for (std::int64_t i = 0; i < row.size; ++i) {
      sums[row.genes[i]].add(
          GeneTerms<float>{1, row.values[i], row.values[i] * scale, logs[i], logs[i] * logs[i]}, 1);
    }
  }
  return cells;
}

}  // namespace

SampledProfiles sample_profiles(const CountSource& counts, const std::vector<std::int32_t>& labels,
                                std::int64_t num_groups, const Design& design,
                                const NameOptions& options, const Runner& runner) {
  const std::vector<float> weights = gene_weights(counts, design);
  CellList cells;
  std::vector<double> sizes(num_groups);
  for (const std::int64_t cell : chosen_cells(counts, design)) {
    if (labels[cell] < 0) continue;
    cells.push_back(cell);
    ++sizes[labels[cell]];
  }
  SampledProfiles all{std::vector<GroupProfile>(num_groups),
                      std::vector<GeneTerms<double>>(weights.size())};
  if (cells.empty()) return all;

  const SparseRows few =
      counts.fetch(draw(cells, cells_for_depth, options.seed, 0), runner.nested());
  double typical = 1;
  for (std::int64_t i = 0; i < few.num_cells(); ++i) {
    typical += total_of(few.row(i), weights) / static_cast<double>(few.num_cells());
  }
  std::vector<CellList> lists(num_groups);
  for (const std::int64_t i :
       draw_groups(pick(labels, cells), options.num_cells, options.cells_per_group, options.seed)) {
    lists[labels[cells[i]]].push_back(cells[i]);
  }

  std::mutex adding;
  for_each_sample(counts, lists, runner, [&](std::int64_t k, const SparseRows& rows) {
    std::vector<GeneTerms<float>> sums(weights.size());
    const double sampled = add_cells(rows, weights, typical, sums);
    if (sampled == 0) return;
    GroupProfile& group = all.groups[k];
    const double each = sizes[k] / static_cast<double>(rows.num_cells());
    group.cells = each * sampled;
    group.noise = each * group.cells;
    for (std::int32_t g = 0; g < length(sums); ++g) {
      if (weights[g] == 0 || sums[g].detected < least_kept_detection * sampled) continue;
      group.genes.push_back(g);
      group.means.emplace_back().add(sums[g], static_cast<float>(1 / sampled));
    }
    const auto exact = [&](float sum) { return rounded<8>(each * sum); };
    const std::lock_guard lock(adding);
    for (std::size_t g = 0; g < sums.size(); ++g) {
      const GeneTerms<float>& sum = sums[g];
      all.totals[g].add(
          GeneTerms<double>{0, exact(sum.count), exact(sum.x), exact(sum.y), exact(sum.y_squared)},
          1);
    }
  });
  for (const GroupProfile& group : all.groups) {
    all.cells += group.cells;
    all.noise += group.noise;
  }
  return all;
}

GroupProfile pooled_profile(const SampledProfiles& all, const std::vector<std::int32_t>& groups) {
  GroupProfile pooled;
  for (const std::int32_t k : groups) {
    pooled.cells += all.groups[k].cells;
    pooled.noise += all.groups[k].noise;
  }
  std::vector<GeneTerms<float>> means(all.totals.size());
  for (const std::int32_t k : groups) {
    const GroupProfile& part = all.groups[k];
    for (std::size_t i = 0; i < part.genes.size(); ++i) {
      means[part.genes[i]].add(part.means[i], static_cast<float>(part.cells / pooled.cells));
    }
  }
  for (std::int32_t g = 0; g < length(means); ++g) {
    if (means[g].detected == 0) continue;
    pooled.genes.push_back(g);
    pooled.means.push_back(means[g]);
  }
  return pooled;
}

}  // namespace neurocensus
