#pragma once

// With w = 1/(1 + squared distance), both functions here write, for each cell i, the sum over all
// cells j of w^2 (y_i - y_j), and return Z, the sum of w over all ordered pairs of distinct cells.

#include <cstdint>
#include <vector>

#include "kernels/embedding.hpp"
#include "runtime/runner.hpp"

namespace neurocensus::embedding {

double repel_exactly(const std::vector<float>& positions, std::vector<float>& forces,
                     const Runner& runner);

/// Repulsion by the smooth particle-mesh method (Essmann et al. 1995).
///
/// The force is -1/2 the gradient of the potential, the sum over j of w. So one convolution on a
/// lattice gives both Z and the forces, which come from differentiating the interpolating spline.
class Mesh {
 public:
  double repel(const std::vector<float>& positions, std::vector<float>& forces,
               const Runner& runner);

 private:
  using Strips = std::vector<kernels::Strip>;

  void fit(double span, std::int64_t num_cells, const Runner& runner);
  void transform_kernel(const Runner& runner);
  void measure_own_potential(const Runner& runner);
  void convolve(const Runner& runner);
  void transform_columns(std::int64_t first, int thread);
  void filter(std::int64_t band, int thread);
  void restore_columns(std::int64_t first, int thread);
  kernels::Strip* transform(kernels::Strip* data, int thread, bool inverse);

  kernels::Embedding kernel_{};
  kernels::Lattice lattice_;
  double capacity_ = 0;         ///< The widest map that the lattice holds.
  double spacing_ = 0;          ///< Between nodes.
  double baseline_ = 0;         ///< Taken off w, so that a tiny map keeps its precision.
  std::int64_t side_ = 0;       ///< Nodes along each axis. Transforms are twice as long.
  std::int64_t num_bands_ = 0;  ///< Sets of 16 frequencies along y that cover 0 to `side_`.
  std::vector<float> roots_;
  std::vector<float> nodes_;
  std::vector<float> response_;  ///< Band x frequency along x x 16.
  Strips spectrum_;              ///< Band x column.
  std::vector<Strips> scratch_;  ///< Two signals for each thread.
};

}  // namespace neurocensus::embedding
