#pragma once

// Counts divided by depth, and transformed, as maps, factors and markers take them.

#include <cstdint>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "counts/memory_source.hpp"
#include "neurocensus/cell_block.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// Throws unless there is one positive, finite depth per cell.
void check_depths(const std::vector<double>& depths, std::int64_t num_cells);

/// Checks the depths too, and returns a group for each cell.
std::vector<std::int32_t> checked_groups(const CellBlock& cells);

/// Groups x genes, unless that is too many.
std::size_t table_size(std::int64_t num_groups, std::int64_t num_genes);

/// Throws unless r is in the range where single precision holds.
void check_dispersion(double dispersion);

/// At most `count` of 0, 1, ..., total - 1: one at random from each of equal runs.
std::vector<std::int32_t> spaced_sample(std::int64_t total, std::int64_t count, std::uint64_t seed);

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

/// Calls `body(group, cell, row, transformed)` for each cell that has a group. Groups run in
/// parallel and their cells in order, so sums depend neither on threads nor on blocks.
template <class Body>
void for_groups(const CellBlock& cells, std::int64_t num_groups, std::int64_t num_genes,
                const Transform& transform, const Runner& runner, const Body& body) {
  require(cells.counts.num_genes == num_genes, "The counts must have the stated genes.");
  const MemorySource reader(cells.counts);
  const Grouping grouping(checked_groups(cells), num_groups);
  runner.for_each(num_groups, [&](std::int64_t group, int) {
    MemorySource::Buffer buffer;
    std::vector<float> values(num_genes);
    for (std::int64_t i = grouping.offsets[group]; i < grouping.offsets[group + 1]; ++i) {
      runner.poll();
      const std::int32_t cell = grouping.items[i];
      const Row row = reader.read(cell, buffer);
      transform_row(row, cells.depths[cell], transform, values.data());
      body(group, cell, row, values.data());
    }
  });
}

}  // namespace neurocensus
