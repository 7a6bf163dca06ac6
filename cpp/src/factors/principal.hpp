#pragma once

#include <cstdint>
#include <vector>

#include "counts/scaled.hpp"

namespace neurocensus {

/// Row-major tables, `width` wide, whose first columns are the components by falling variance.
/// Components beyond the rank of the data are zero.
struct PrincipalAxes {
  std::int64_t width = 0;
  std::vector<float> axes;    ///< A row for each column of the data.
  std::vector<float> scores;  ///< A row for each row of the data, centred.
  std::vector<float> centre;  ///< The mean that the last group's scores lost by centring.
  std::vector<double> variances;
};

/// The first `count` principal components, by subspace iteration on the sparse matrix. At
/// least eight more come with them, less accurately.
///
/// Each run of rows between two `group_offsets` is centred on its own mean.
PrincipalAxes principal_axes(const SparseRows& rows, const std::vector<std::int64_t>& group_offsets,
                             int count, std::uint64_t seed, const Runner& runner);

}  // namespace neurocensus
