#pragma once

// One step of the search: whether and how a group of cells divides.

#include <cstdint>
#include <vector>

#include "search/alignment.hpp"
#include "search/axes.hpp"
#include "search/shapes.hpp"

namespace neurocensus {

/// What a group inherits from above it in the tree.
struct Context {
  double share = 1;            ///< Of all cells.
  double markers = 0;          ///< That set its lineage apart from the nearest others.
  std::int64_t min_cells = 5;  ///< Of the sample, in a part.
};

struct Division {
  struct Part {
    std::int32_t lineage = 0;  ///< Parts that differ in it are never one type.
    float markers = 0;         ///< Against the nearest other parts.
    float stability = 1;       ///< Its overlap with what a resampled graph finds.
    std::int32_t rival = 0;    ///< The part with which it is then most confused.
    bool settled = false;      ///< It needs no search of its own.
  };
  std::vector<Part> parts;  ///< Empty if the group is whole.
  Labels labels;            ///< For each cell of the sample.
  Arrays tables;            ///< For `route`.
};

[[nodiscard]] Division divide(const SparseRows& sample, const Cells& cells, const Dataset& data,
                              const Context& context, const Runner& runner);

/// The part to which each of `cells` belongs. For those of the sample, it is their label.
[[nodiscard]] Labels route(Arrays tables, const CellList& cells, const Dataset& data,
                           const Runner& runner);

/// Tables: a group's roots, axes, alignment and shapes. Inputs: `depths` and `batches`.
/// Output: `parts`.
extern const Pass::Kind route_pass;

}  // namespace neurocensus
