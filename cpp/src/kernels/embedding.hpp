#pragma once

#include <cstdint>

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {

/// Rows of tables and lists of edges are padded to a multiple of this.
constexpr int padding = 16;
/// Points are compared in tiles of this many, stored dimension by dimension.
constexpr int tile_size = 32;
/// And with this many queries at a time.
constexpr int num_queries = 4;

/// Sixteen complex numbers, one from each of sixteen signals that are transformed together.
struct alignas(64) Strip {
  float parts[2][padding];  ///< Real, imaginary.
};

/// A square lattice over the map. Node (row, column) is at `origin + (column, row)/scale`.
struct Lattice {
  float* nodes = nullptr;
  std::int64_t stride = 0;
  float origin[2] = {};
  float scale = 1;
  /// A cell's potential on itself: own[0], plus own[1] u^2 + own[2] u^3 along each axis, where
  /// u = t(1 - t) and t is its place between two nodes.
  float own[3] = {};
};

/// Positions and forces are interleaved (x, y) pairs; w = 1/(1 + squared distance).
struct Embedding {
  /// out = the sum of `values[i]` x row `rows[i]` of a table `width` wide.
  void (*combine_rows)(const std::int32_t* rows, const float* values, std::int64_t size,
                       const float* table, std::int64_t width, float* out);

  /// Fills `num_queries` rows of `num_tiles * tile_size` distances. See `PointsView::paired`.
  void (*distances)(const float* const* queries, const float* tiles, std::int64_t num_tiles,
                    std::int64_t num_dimensions, bool paired, float* out);

  /// Lists the places, within whole tiles, whose value is below `limit`; returns their number.
  std::int64_t (*find_below)(const float* values, std::int64_t num_tiles, float limit,
                             std::int32_t* places);

  /// For cells i in [begin, end), the sum over their padded edges of p w (y_i - y_j).
  void (*attract)(const std::int64_t* offsets, const std::int32_t* cells, const float* affinities,
                  const float* positions, std::int64_t begin, std::int64_t end, float* forces);

  /// For cells i in [begin, end), the sum over all j of w^2 (y_i - y_j), from padded separate
  /// coordinates. Returns the sum of all those w, with j = i left out.
  double (*repel)(const float* xs, const float* ys, std::int64_t size, std::int64_t begin,
                  std::int64_t end, float* forces);

  /// Adds each cell's cubic B-spline to the 4 x 4 nodes around it.
  void (*spread)(const float* positions, std::int64_t size, const Lattice& lattice);

  /// Writes -1/2 the gradient of the nodes' spline at each cell; returns the sum of its values.
  /// Both leave out what the cell itself contributes.
  double (*interpolate)(const float* positions, std::int64_t size, const Lattice& lattice,
                        float* forces);

  /// Unnormalised Fourier transform of a length with no prime factor but 2 and 3. `roots` holds
  /// the pairs (cos, -sin)(2 pi k/length). Returns `data` or `spare`, whichever has the result.
  Strip* (*fourier)(Strip* data, Strip* spare, std::int64_t length, const float* roots,
                    bool inverse);

  template <InstructionSet>
  static Embedding make();
};

}  // namespace neurocensus::kernels
