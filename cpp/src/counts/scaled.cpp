#include "counts/scaled.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "runtime/math.hpp"
#include "runtime/random.hpp"

namespace neurocensus {

void check_depths(const std::vector<double>& depths, std::int64_t num_cells) {
  require(length(depths) == num_cells, "There must be one depth for each cell.");
  require(std::all_of(depths.begin(), depths.end(),
                      [](double depth) { return depth > 0 && std::isfinite(depth); }),
          "Depths must be positive. Leave out cells that have no counts.");
}

std::vector<std::int32_t> checked_groups(const CellBlock& cells) {
  check_depths(cells.depths, cells.counts.num_cells);
  if (cells.groups.empty()) return std::vector<std::int32_t>(cells.counts.num_cells);
  require(length(cells.groups) == cells.counts.num_cells, "There must be one group for each cell.");
  return cells.groups;
}

std::size_t table_size(std::int64_t num_groups, std::int64_t num_genes) {
  constexpr std::int64_t limit = 200000000;
  require(num_groups >= 0 && num_genes >= 0 &&
              num_groups <= limit / std::max<std::int64_t>(num_genes, 1),
          "Groups x genes must be at most 200 million. Use fewer groups, or fewer genes.");
  return num_groups * num_genes;
}

void check_dispersion(double dispersion) {
  require(dispersion >= 1e-3 && dispersion <= 1e6, "dispersion must be between 0.001 and 1e6.");
}

std::vector<std::int32_t> spaced_sample(std::int64_t total, std::int64_t count,
                                        std::uint64_t seed) {
  count = std::min(count, total);
  std::vector<std::int32_t> sample(count);
  Random random(seed, total);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t first = i * total / count;
    sample[i] = static_cast<std::int32_t>(first + random.below((i + 1) * total / count - first));
  }
  return sample;
}

Grouping::Grouping(const std::vector<std::int32_t>& labels, std::int64_t num_groups)
    : offsets(num_groups + 1) {
  for (const std::int32_t label : labels) {
    require(label < num_groups, "A label is not below the number of groups.");
    if (label >= 0) ++offsets[label + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  items.resize(offsets.back());
  std::vector<std::int64_t> next = offsets;
  for (std::int32_t item = 0; item < length(labels); ++item) {
    if (labels[item] >= 0) items[next[labels[item]]++] = item;
  }
}

SparseRows transposed(const SparseRows& rows) {
  SparseRows result{rows.num_cells(), std::vector<std::int64_t>(rows.num_genes + 1),
                    std::vector<std::int32_t>(rows.genes.size()),
                    std::vector<float>(rows.values.size())};
  for (const std::int32_t column : rows.genes) ++result.offsets[column + 1];
  std::partial_sum(result.offsets.begin(), result.offsets.end(), result.offsets.begin());
  std::vector<std::int64_t> next = result.offsets;
  for (std::int32_t i = 0; i < rows.num_cells(); ++i) {
    for (std::int64_t entry = rows.offsets[i]; entry < rows.offsets[i + 1]; ++entry) {
      const std::int64_t target = next[rows.genes[entry]]++;
      result.genes[target] = i;
      result.values[target] = rows.values[entry];
    }
  }
  return result;
}

ColumnMoments column_moments(const MemorySource& reader, const std::vector<double>& depths,
                             const Transform& transform, const Runner& runner) {
  constexpr std::int64_t num_parts = 16;
  const std::int64_t size = reader.num_cells();
  const ColumnMoments zeros{std::vector<double>(reader.num_genes()),
                            std::vector<double>(reader.num_genes())};
  std::vector<ColumnMoments> parts(num_parts, zeros);
  runner.for_each(num_parts, [&](std::int64_t part, int) {
    MemorySource::Buffer buffer;
    std::vector<float> values(reader.num_genes());
    for (auto cell = part * size / num_parts; cell < (part + 1) * size / num_parts; ++cell) {
      runner.poll();
      const Row row = reader.read(cell, buffer);
      transform_row(row, depths[cell], transform, values.data());
      for (std::int64_t i = 0; i < row.size; ++i) {
        parts[part].means[row.genes[i]] += values[i];
        parts[part].variances[row.genes[i]] += static_cast<double>(values[i]) * values[i];
      }
    }
  });
  ColumnMoments moments = zeros;
  for (std::int64_t gene = 0; size > 0 && gene < reader.num_genes(); ++gene) {
    double mean = 0;
    double square = 0;
    for (const ColumnMoments& part : parts) {
      mean += part.means[gene] / static_cast<double>(size);
      square += part.variances[gene] / static_cast<double>(size);
    }
    moments.means[gene] = mean;
    moments.variances[gene] = std::max(0.0, square - mean * mean);
  }
  return moments;
}

Transform stabiliser(double r, double pseudocount) {
  const auto raw = [=](double x) {
    const double ratio = (x + pseudocount) / r;
    return 2 * std::sqrt(r) * portable::log(std::sqrt(ratio) + std::sqrt(1 + ratio));
  };
  return [raw, zero = raw(0)](double x) { return raw(x) - zero; };
}

void transform_row(Row row, double depth, const Transform& transform, float* out) {
  std::array<float, 32> known{};  // Most counts are small whole numbers.
  for (std::int64_t i = 0; i < row.size; ++i) {
    const auto whole = static_cast<std::size_t>(row.values[i]);
    const bool small = whole < known.size() && static_cast<float>(whole) == row.values[i];
    if (small && known[whole] != 0) {
      out[i] = known[whole];
    } else {
      out[i] = static_cast<float>(transform(row.values[i] / depth));
      if (small) known[whole] = out[i];
    }
  }
}

SparseRows transform_cells(const MemorySource& reader, const std::vector<std::int32_t>& cells,
                           const std::vector<double>& depths, const Transform& transform,
                           const Runner& runner) {
  SparseRows rows{reader.num_genes(), std::vector<std::int64_t>(cells.size() + 1), {}, {}};
  for_cells(reader, cells, runner,
            [&](std::int64_t i, Row row, int) { rows.offsets[i + 1] = row.size; });
  std::partial_sum(rows.offsets.begin(), rows.offsets.end(), rows.offsets.begin());
  rows.genes.resize(rows.offsets.back());
  rows.values.resize(rows.offsets.back());
  for_cells(reader, cells, runner, [&](std::int64_t i, Row row, int) {
    std::copy_n(row.genes, row.size, rows.genes.data() + rows.offsets[i]);
    transform_row(row, depths[cells[i]], transform, rows.values.data() + rows.offsets[i]);
  });
  return rows;
}

}  // namespace neurocensus
