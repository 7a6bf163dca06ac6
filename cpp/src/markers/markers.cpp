#include "neurocensus/markers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "counts/scaled.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

/// Without it a slight shift in an abundant gene, or a stray count in a tiny group, would outrank a
/// gene that is switched on.
constexpr double variance_floor = 0.25;

}  // namespace

GroupMoments::GroupMoments(std::int64_t group_count, std::int64_t gene_count)
    : num_genes(gene_count) {
  for (auto* table : {&detected, &sums, &squares, &log_sums, &log_squares}) {
    table->resize(table_size(group_count, gene_count));
  }
  cells.resize(group_count);
}

void GroupMoments::add(const CellBlock& block, const Execution& execution) {
  const auto add_cell = [&](std::int64_t group, std::int32_t cell, Row row, const float* logs) {
    const double scale = 1 / block.depths[cell];
    for (std::int64_t i = 0; i < row.size; ++i) {
      const std::int64_t entry = group * num_genes + row.genes[i];
      const double x = row.values[i] * scale;
      const double y = logs[i];
      detected[entry] += 1;
      sums[entry] += x;
      squares[entry] += x * x;
      log_sums[entry] += y;
      log_squares[entry] += y * y;
    }
    ++cells[group];
  };
  const auto logarithm = [](double x) { return portable::log(1 + x); };
  for_groups(block, length(cells), num_genes, logarithm, Runner(execution), add_cell);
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
