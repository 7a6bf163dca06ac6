#include "counts/scaled.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "runtime/math.hpp"

namespace neurocensus {

namespace {

Arrays run(const ScaledCells& cells, const Pass::Kind& kind, Arrays tables, GroupSums& sums,
           const Runner& runner) {
  tables.put("slots", gene_slots(cells.genes, cells.counts->num_genes()));
  const Arrays inputs{{"depths", cells.depths}, {"groups", cells.groups}};
  return cells.counts->run({kind, std::move(tables)}, cells.cells, inputs, sums, runner.nested());
}

std::int64_t count_slots(const std::vector<std::int32_t>& slots) {
  return length(slots) - std::count(slots.begin(), slots.end(), -1);
}

}  // namespace

std::int64_t ScaledCells::affordable(std::int64_t count, std::int64_t max_counts,
                                     const Runner& runner) const {
  const double most =
      static_cast<double>(max_counts) / (counts_per_cell(*counts, cells, genes, runner) + 1);
  return std::min(count, 1 + static_cast<std::int64_t>(most));
}

std::vector<float> ScaledCells::outputs(const Pass::Kind& kind, Arrays tables,
                                        const Runner& runner) const {
  GroupSums none;
  return run(*this, kind, std::move(tables), none, runner).take<float>("values");
}

GroupSums ScaledCells::sums(const Pass::Kind& kind, Arrays tables, const Runner& runner) const {
  GroupSums totals;
  run(*this, kind, std::move(tables), totals, runner);
  return totals;
}

ScaledCells scaled_cells(const CountSource& counts, const Design& design,
                         const std::vector<std::int32_t>& groups, const Runner& runner,
                         const std::vector<float>& depth_weights) {
  const Dataset data = open_dataset(
      counts, design, depth_weights.empty() ? gene_weights(counts, design) : depth_weights, runner);
  return scaled_by_totals(counts, design, groups, data.cells.depths, runner);
}

ScaledCells scaled_by_totals(const CountSource& counts, const Design& design,
                             const std::vector<std::int32_t>& groups,
                             const std::vector<float>& totals, const Runner& runner) {
  const auto known =
      totals.empty() ? counts.depths(gene_weights(counts, design), runner.nested()) : totals;
  require(length(known) == counts.num_cells(), "There must be one total for each cell.");
  if (!groups.empty()) count_groups(groups, counts.num_cells(), "group");
  if (!design.batches.empty()) count_groups(design.batches, counts.num_cells(), "batch");
  const CellList genes = with_counts(gene_weights(counts, design));
  ScaledCells cells{&counts, {}, {}, {}, {genes.begin(), genes.end()}};
  for (const std::int64_t cell : chosen_cells(counts, design)) {
    if (!(known[cell] > 0)) continue;
    require(design.batches.empty() || design.batches[cell] >= 0, "Every cell needs a batch.");
    cells.cells.push_back(cell);
    cells.depths.push_back(known[cell]);
    cells.groups.push_back(groups.empty() ? 0 : groups[cell]);
  }
  require(cells.size() > 0, "None of the chosen cells has a count of any of the chosen genes.");
  const double mean = std::accumulate(cells.depths.begin(), cells.depths.end(), 0.0) /
                      static_cast<double>(cells.size());
  for (double& depth : cells.depths) depth /= mean;
  return cells;
}

ScaledCells scaled_cells(const CountSource& source, const CellBlock& block) {
  return {&source, sequence<std::int64_t>(source.num_cells()), block.depths, checked_groups(block),
          sequence(source.num_genes())};
}

Design with_groups_only(Design design, const std::vector<std::int32_t>& groups) {
  if (design.cell_mask.empty()) design.cell_mask.assign(groups.size(), 1);
  for (std::size_t cell = 0; cell < std::min(groups.size(), design.cell_mask.size()); ++cell) {
    if (groups[cell] < 0) design.cell_mask[cell] = 0;
  }
  return design;
}

Pass::Work for_blocks(const Arrays& tables, std::int64_t width,
                      std::function<std::vector<float>(const CellBlock&, const Execution&)> body) {
  return [&slots = tables.get<std::int32_t>("slots"), width,
          body = std::move(body)](const PassCells& cells) {
    const auto& depths = cells.input<double>("depths");
    const auto& groups = cells.input<std::int32_t>("groups");
    Arrays outputs;
    auto& values = outputs.put<float>("values", {});
    cells.runner.resize(values, cells.size() * width);
    std::vector<LocalSource::Buffer> buffers(cells.runner.num_threads());
    cells.runner.for_ranges(cells.size(), 256, [&](auto begin, auto end, int thread) {
      SparseRows rows{count_slots(slots), {0}, {}, {}};
      cells.source.read(cells.cells, begin, end, buffers[thread],
                        [&](std::int64_t, Row row) { append_row(row, slots, rows); });
      const CellBlock block{rows.view(),
                            {depths.begin() + begin, depths.begin() + end},
                            {groups.begin() + begin, groups.begin() + end}};
      const std::vector<float> found = body(block, cells.runner.nested());
      std::copy(found.begin(), found.end(), values.begin() + begin * width);
    });
    return outputs;
  };
}

Pass::Work for_terms(const Arrays& tables, std::int64_t num_terms,
                     std::function<void(Row, double, float*, double*)> add) {
  return [&slots = tables.get<std::int32_t>("slots"), num_terms,
          add = std::move(add)](const PassCells& cells) {
    const auto& depths = cells.input<double>("depths");
    const std::int64_t num_genes = count_slots(slots);
    struct alignas(64) Room {
      SparseRows rows;
      std::vector<float> floats;
    };
    std::vector<Room> rooms(cells.runner.num_threads(), {{}, std::vector<float>(num_genes)});
    cells.sum_by_group(cells.input<std::int32_t>("groups"), num_terms * num_genes,
                       [&](std::int64_t i, Row row, double* sums, int thread) {
                         Room& room = rooms[thread];
                         room.rows.offsets.resize(1);
                         append_row(row, slots, room.rows);
                         add(room.rows.row(0), depths[i], room.floats.data(), sums);
                       });
    return Arrays();
  };
}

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
  constexpr double bytes_per_entry = 96;  // The sums as they come, and the tables made of them.
  require(num_groups >= 0 && num_genes >= 0,
          "The numbers of groups and genes must not be negative.");
  require_memory(bytes_per_entry * static_cast<double>(num_groups) * static_cast<double>(num_genes),
                 num_groups, "groups");
  return num_groups * num_genes;
}

void check_dispersion(double dispersion) {
  require(dispersion >= 1e-3 && dispersion <= 1e6, "dispersion must be between 0.001 and 1e6.");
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
