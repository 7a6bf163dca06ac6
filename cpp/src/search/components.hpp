#pragma once

#include <cstdint>
#include <vector>

#include "kernels/panel.hpp"
#include "model/moments.hpp"

namespace neurocensus {

/// Cells on their leading principal components. They only suggest where to start EM.
struct Components {
  Panel points;                ///< One row per cell; the first component is the strongest.
  std::vector<float> weights;  ///< Each point's precision, which rises with depth.
  std::array<double, panel_width> variances{};  ///< Within batches, at unit weight.
};

/// The share of each gene's variance that is not Poisson, discounted where counts are few.
[[nodiscard]] std::vector<float> gene_promise(const Moments& group);

/// Sparse principal components of the variation within batches. Close types differ in a few dozen
/// genes, which ordinary components lose among the thousands that do not.
/// `group` holds the moments of all of `sample`, whose cells `data` describes.
[[nodiscard]] Components principal_components(const SparseRows& sample, const Dataset& data,
                                              const Moments& group,
                                              const std::vector<float>& promise, std::uint64_t seed,
                                              const Runner& runner);

}  // namespace neurocensus
