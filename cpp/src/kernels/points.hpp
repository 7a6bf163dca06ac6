#pragma once

#include <cstdint>

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {

/// A point has this many coordinates, and a table of points one such row for each gene.
constexpr int point_width = 32;
/// Neighbours are sought among blocks of this many points, stored coordinate by coordinate.
constexpr int block_points = 32;
/// And for this many points at a time.
constexpr int block_queries = 4;

/// Points laid out for `nearest`.
struct PointBlocks {
  const float* coordinates;     ///< By block, then axis, then point.
  const float* half_norms;      ///< Half the squared length; infinite for padding.
  const std::int32_t* batches;  ///< Points of a query's own batch are passed over.
  int num_axes;
};

/// A block to be searched, and half the squared distance that no query comes closer to it than.
struct BlockVisit {
  std::int32_t block;
  float bound;
};

/// Inner loops on cells as points. Sparse rows come as `genes` and `values` of length `size`.
struct Points {
  /// With y = value * scale, adds weight * y, weight * sqrt(y) and 1 to the first three of each
  /// gene's four sums.
  void (*add_roots)(float* sums, const std::int32_t* genes, const float* values, std::int64_t size,
                    float scale, float weight);

  /// value = min(sqrt(value * scale * (1 + lift * lifts[gene])), caps[gene]).
  void (*take_roots)(const float* lifts, const float* caps, const std::int32_t* genes,
                     float* values, std::int64_t size, float scale, float lift);

  /// point = sum of value * table[gene].
  void (*project)(const float* table, const std::int32_t* genes, const float* values,
                  std::int64_t size, float* point);

  /// table[gene] += value * point.
  void (*accumulate)(float* table, const std::int32_t* genes, const float* values,
                     std::int64_t size, const float* point);

  /// The same for the first half of the point alone, and a table that is half as wide, with value
  /// as `take_roots` would leave it but for the cap.
  void (*accumulate_roots)(float* table, const float* lifts, const std::int32_t* genes,
                           const float* values, std::int64_t size, float scale, float lift,
                           const float* point);

  /// product = sum over the first `count` axes of values[axis] * table[axis].
  void (*multiply)(const float* table, const float* values, int count, float* product);

  float (*dot)(const float* first, const float* second, std::int64_t size);

  /// The mean and the variance of the root of a negative binomial count of mean rate * scale.
  void (*root_moments)(const float* rates, const float* dispersions, float scale, std::int64_t size,
                       float* means, float* variances);

  /// The `count` nearest to each of `block_queries` points from `first_query`, nearest first, with
  /// half their squared distance less half the query's squared length. Unfilled places hold -1.
  void (*nearest)(const PointBlocks& blocks, const BlockVisit* visits, std::int64_t num_visits,
                  const float* queries, std::int64_t first_query, int count, std::int32_t* found,
                  float* distances);

  template <InstructionSet>
  static Points make();
};

}  // namespace neurocensus::kernels
