#pragma once

// A low-rank model of one group of cells: its own genes, and the axes along which they covary.

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "kernels/point.hpp"
#include "model/roots.hpp"

namespace neurocensus {

struct Axes {
  Roots roots;
  std::vector<float> deviations;  ///< Of their roots.
  SparseRows rows;                ///< The sample's roots.
  PointList loadings;             ///< A cell's point is the sum of root * loading, less `centre`.
  Point centre{};
  PointList points;
  int real = 0;   ///< Axes with more variance than chance gives.
  int count = 0;  ///< Of axes in use. 0 if the genes vary no more together than by chance.
};

/// Principal axes of a sample's most variable genes. They are taken within batches, so a difference
/// between batches is never an axis.
[[nodiscard]] Axes fit_axes(const SparseRows& sample, const Cells& cells, const Dataset& data,
                            const Runner& runner);

}  // namespace neurocensus
