#pragma once

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"

namespace neurocensus {

struct SplitOptions {
  std::int32_t min_cells = 1;
  /// A continuum is not cut into parts of fewer cells of the sample than this.
  double min_tile = 0;
  std::uint64_t seed = 0;
};

/// Divides a sample of one cluster into parts that raise the score, on genes chosen for that
/// cluster. Returns a label for each cell of the sample, or nothing if it finds no such parts.
///
/// `sample` holds the counts of `cells`, and `factors` are the batch factors of the whole data set.
[[nodiscard]] std::vector<std::int32_t> find_split(SparseRows sample, const CellList& cells,
                                                   const Dataset& whole,
                                                   const std::vector<float>& factors,
                                                   const SplitOptions& options,
                                                   const Runner& runner);

}  // namespace neurocensus
