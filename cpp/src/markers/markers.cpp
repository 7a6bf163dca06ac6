#include "neurocensus/markers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "counts/scaled.hpp"
#include "runtime/math.hpp"

namespace neurocensus {

extern const Pass::Kind markers_pass;

namespace {

/// Without it a slight shift in an abundant gene, or a stray count in a tiny group, would outrank a
/// gene that is switched on.
constexpr double variance_floor = 0.25;

/// For each gene: cells, x, the whole and the fractional part of x^2, y and y^2. In one sum, x^2
/// could not be both exact and fine.
constexpr std::int64_t num_terms = 6;

void add_cell(Row row, double depth, float* logs, double* sums) {
  transform_row(row, depth, [](double x) { return portable::log(1 + x); }, logs);
  const double scale = 1 / depth;
  for (std::int64_t i = 0; i < row.size; ++i) {
    const double x = row.values[i] * scale;
    const double y = logs[i];
    const double whole = rounded<0>(x * x);
    const double terms[] = {
        1, rounded<16>(x), whole, rounded<24>(x * x - whole), rounded<24>(y), rounded<20>(y * y)};
    for (std::int64_t t = 0; t < num_terms; ++t) sums[num_terms * row.genes[i] + t] += terms[t];
  }
}

void add_moments(GroupMoments& moments, const ScaledCells& cells, const Runner& runner) {
  require(length(cells.genes) == moments.num_genes, "The counts must have the stated genes.");
  const Grouping grouping(cells.groups, length(moments.cells));
  const GroupSums sums = cells.sums(markers_pass, {}, runner);
  runner.for_each(length(sums), [&](std::int64_t k, int) {
    moments.cells[k] += static_cast<double>(grouping.size(k));
    for (std::int64_t g = 0; g < length(sums[k]) / num_terms; ++g) {
      const double* terms = &sums[k][num_terms * g];
      const std::int64_t entry = k * moments.num_genes + g;
      moments.detected[entry] += terms[0];
      moments.sums[entry] += terms[1];
      moments.squares[entry] += terms[2] + terms[3];
      moments.log_sums[entry] += terms[4];
      moments.log_squares[entry] += terms[5];
    }
  });
}

Pass::Work prepare_moments(const Arrays& tables, const Runner& /*runner*/) {
  return for_terms(tables, num_terms, add_cell);
}

}  // namespace

const Pass::Kind markers_pass{"markers", prepare_moments};

GroupMoments::GroupMoments(std::int64_t group_count, std::int64_t gene_count)
    : num_genes(gene_count) {
  for (auto* table : {&detected, &sums, &squares, &log_sums, &log_squares}) {
    table->resize(table_size(group_count, gene_count));
  }
  cells.resize(group_count);
}

void GroupMoments::add(const CellBlock& block, const Execution& execution) {
  const MemorySource source(block.counts);
  add_moments(*this, scaled_cells(source, block), Runner(execution));
}

GroupMoments group_moments(const CountSource& counts, const std::vector<std::int32_t>& labels,
                           const Design& design, const MomentOptions& options,
                           const Execution& execution) {
  const std::int32_t num_groups = count_groups(labels, counts.num_cells(), "label");
  const Runner runner(execution);
  runner.report("Measuring markers", 0, 0);
  ScaledCells cells =
      scaled_cells(counts, with_groups_only(design, labels), labels, runner, options.depth_weights);
  if (!options.genes.empty()) cells.genes = options.genes;
  GroupMoments moments(num_groups, length(cells.genes));
  add_moments(moments, cells, runner);
  return moments;
}

MarkerEffects marker_effects(const GroupMoments& moments, const Execution& execution) {
  const std::vector<float> missing(moments.sums.size(), std::numeric_limits<float>::quiet_NaN());
  MarkerEffects effects{missing, missing};
  std::vector<std::int64_t> groups;
  for (std::int64_t k = 0; k < length(moments.cells); ++k) {
    if (moments.cells[k] > 0) groups.push_back(k);
  }
  const std::int64_t count = length(groups);
  if (count < 2) return effects;

  Runner(execution).for_each(moments.num_genes, [&](std::int64_t gene, int) {
    std::vector<float> means(count);
    std::vector<float> variances(count);
    for (std::int64_t i = 0; i < count; ++i) {
      const double size = moments.cells[groups[i]];
      const std::int64_t entry = groups[i] * moments.num_genes + gene;
      const double mean = moments.log_sums[entry] / size;
      const double squares = std::max(0.0, moments.log_squares[entry] - size * mean * mean);
      means[i] = static_cast<float>(mean);
      variances[i] = static_cast<float>(squares / std::max(size - 1, 1.0) + variance_floor);
    }
    std::vector<float> totals(count);
    std::vector<float> least(count, std::numeric_limits<float>::infinity());
    for (std::int64_t other = 0; other < count; ++other) {
      const float mean = means[other];
      const float variance = variances[other];
      const float own = least[other];
      for (std::int64_t i = 0; i < count; ++i) {
        const float effect = (means[i] - mean) / std::sqrt((variances[i] + variance) / 2);
        totals[i] += effect;
        least[i] = std::min(least[i], effect);
      }
      least[other] = own;
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t entry = groups[i] * moments.num_genes + gene;
      effects.mean[entry] = totals[i] / static_cast<float>(count - 1);
      effects.least[entry] = least[i];
    }
  });
  return effects;
}

}  // namespace neurocensus
