#pragma once

// Counts divided by depth, and transformed, as maps, factors and markers take them.

#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "counts/dataset.hpp"
#include "counts/memory_source.hpp"
#include "neurocensus/cell_block.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// Some cells of a source, and the genes to read of them.
struct ScaledCells {
  const CountSource* counts = nullptr;
  CellList cells;
  std::vector<double> depths;        ///< Of each of `cells`, over their mean.
  std::vector<std::int32_t> groups;  ///< Of each of `cells`; -1 for none.
  std::vector<std::int32_t> genes;

  [[nodiscard]] std::int64_t size() const { return length(cells); }
  /// The cells at these ascending positions.
  [[nodiscard]] ScaledCells subset(const CellList& rows) const {
    return {counts, pick(cells, rows), pick(depths, rows), pick(groups, rows), genes};
  }
  /// `count`, or fewer if so many cells have more than `max_counts` non-zeros.
  [[nodiscard]] std::int64_t affordable(std::int64_t count, std::int64_t max_counts,
                                        const Runner& runner) const;

  [[nodiscard]] SparseRows fetch(const Runner& runner) const {
    return fetch_genes(*counts, cells, genes, runner);
  }
  /// Borrows what `fetch` gave.
  [[nodiscard]] CellBlock block(const SparseRows& rows) const {
    return {rows.view(), depths, groups};
  }

  /// Runs a pass that was made by `for_blocks`, and returns its values.
  [[nodiscard]] std::vector<float> outputs(const Pass::Kind& kind, Arrays tables,
                                           const Runner& runner) const;
  /// Runs a pass that was made by `for_terms`. Groups with no cells have no sums.
  [[nodiscard]] GroupSums sums(const Pass::Kind& kind, Arrays tables, const Runner& runner) const;

  /// Rows for these cells as rows for all the source's, with NaN for the others.
  template <class T>
  [[nodiscard]] std::vector<T> for_all_cells(const std::vector<T>& rows) const {
    const std::int64_t width = length(rows) / size();
    std::vector<T> all(counts->num_cells() * width, std::numeric_limits<T>::quiet_NaN());
    for (std::int64_t i = 0; i < length(rows); ++i) {
      all[cells[i / width] * width + i % width] = rows[i];
    }
    return all;
  }
};

/// The cells and genes of a design. Empty `groups` put all in group 0. Without `depth_weights`, a
/// cell's depth is its plain total, as in the article.
[[nodiscard]] ScaledCells scaled_cells(const CountSource& counts, const Design& design,
                                       const std::vector<std::int32_t>& groups,
                                       const Runner& runner,
                                       const std::vector<float>& depth_weights = {});

/// The same for plain totals, which spare a pass if they are given. Those not above 0 are left out.
[[nodiscard]] ScaledCells scaled_by_totals(const CountSource& counts, const Design& design,
                                           const std::vector<std::int32_t>& groups,
                                           const std::vector<float>& totals, const Runner& runner);

/// All of a block, which `source` holds.
[[nodiscard]] ScaledCells scaled_cells(const CountSource& source, const CellBlock& block);

/// The design, less the cells that have no group.
[[nodiscard]] Design with_groups_only(Design design, const std::vector<std::int32_t>& groups);

/// The work of a pass that gives `width` values for each cell, by `body` on small blocks of them.
[[nodiscard]] Pass::Work for_blocks(
    const Arrays& tables, std::int64_t width,
    std::function<std::vector<float>(const CellBlock&, const Execution&)> body);

/// The work of a pass with `num_terms` sums for each gene in turn. `add(row, depth, room, sums)`
/// adds a cell's terms to those of its group, and has room for one float for each entry.
[[nodiscard]] Pass::Work for_terms(const Arrays& tables, std::int64_t num_terms,
                                   std::function<void(Row, double, float*, double*)> add);

/// Throws unless there is one positive, finite depth per cell.
void check_depths(const std::vector<double>& depths, std::int64_t num_cells);

/// Checks the depths too, and returns a group for each cell.
std::vector<std::int32_t> checked_groups(const CellBlock& cells);

/// Groups x genes, unless the tables of that size would not fit in memory.
std::size_t table_size(std::int64_t num_groups, std::int64_t num_genes);

/// Throws unless r is in the range where single precision holds.
void check_dispersion(double dispersion);

/// Items sorted by group. Those of group k are at [offsets[k], offsets[k + 1]), in order.
struct Grouping {
  std::vector<std::int32_t> items;
  std::vector<std::int64_t> offsets;

  /// Items whose label is negative are left out.
  Grouping(const std::vector<std::int32_t>& labels, std::int64_t num_groups);
  [[nodiscard]] std::int64_t num_groups() const { return length(offsets) - 1; }
  [[nodiscard]] std::int64_t size(std::int64_t k) const { return offsets[k + 1] - offsets[k]; }
};

/// A row for each gene, whose `genes` are cells.
SparseRows transposed(const SparseRows& rows);

/// A function of a scaled count that keeps 0 at 0.
using Transform = std::function<double(double)>;

inline double unchanged(double x) { return x; }

/// 2 sqrt(r) asinh(sqrt((x + pseudocount)/r)), under which negative binomial noise has a variance
/// near 1 at any high mean, less its value at 0.
Transform stabiliser(double r, double pseudocount);

/// Writes `transform(count/depth)` for each entry of a cell.
void transform_row(Row row, double depth, const Transform& transform, float* out);

/// The given cells, in that order, with each count replaced by `transform(count/depths[cell])`.
SparseRows transform_cells(const MemorySource& reader, const std::vector<std::int32_t>& cells,
                           const std::vector<double>& depths, const Transform& transform,
                           const Runner& runner);

struct ColumnMoments {
  std::vector<double> means;
  std::vector<double> variances;
};

/// Of each gene's `transform(count/depth)`, over all cells.
ColumnMoments column_moments(const MemorySource& reader, const std::vector<double>& depths,
                             const Transform& transform, const Runner& runner);

/// Calls `body(i, row, thread)` with the counts of each `cells[i]`, in parallel.
template <class Body>
void for_cells(const MemorySource& reader, const std::vector<std::int32_t>& cells,
               const Runner& runner, const Body& body) {
  std::vector<MemorySource::Buffer> buffers(runner.num_threads());
  runner.for_ranges(length(cells), 64, [&](std::int64_t begin, std::int64_t end, int thread) {
    for (std::int64_t i = begin; i < end; ++i) {
      body(i, reader.read(cells[i], buffers[thread]), thread);
    }
  });
}

}  // namespace neurocensus
