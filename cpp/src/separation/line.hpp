#pragma once

#include <cstdint>
#include <vector>

#include "model/moments.hpp"

namespace neurocensus {

/// The line through two groups' log means, on the genes that differ between them.
///
/// A cell's discriminant score is its most likely place on the line. For close groups that is the
/// article's log-likelihood ratio, corrected for depth; for distant ones it is far less skewed by
/// a burst of one marker.
class Line {
 public:
  /// `factors` are the batch factors.
  Line(const Moments& first, const Moments& second, const std::vector<float>& factors,
       double typical_depth, const Runner& runner);

  /// Appends the scores of the sample's cells `wanted`: 0 at the first group, 1 at the second.
  void place(const SparseRows& sample, const Cells& cells, const CellList& wanted,
             std::vector<float>& scores) const;

 private:
  const Runner* runner_;
  kernels::Mixture kernels_;
  std::vector<std::int32_t> slots_;  ///< For each gene, its place in the model, or -1.
  Model points_;                     ///< Evenly spaced along the line, as clusters.
};

}  // namespace neurocensus
