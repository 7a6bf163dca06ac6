#pragma once

#include "neurocensus/reference.hpp"
#include "reference/logs.hpp"

namespace neurocensus::reference {

/// A mapping in which the cells that fit no cluster still have the nearest as their label.
struct Draft {
  Mapping mapping;
  std::vector<Reason> objections;  ///< For each cell: `unknown`, `misfit` or `none`.
};

/// Labels the cells that have a depth, which is by the model's weights.
[[nodiscard]] Draft map_batches(const CountSource& counts, const Model& model, const Levels& levels,
                                const Indices& batches, const Floats& depths, const Runner& runner);

/// Withholds the labels to which there is an objection.
[[nodiscard]] Mapping settle(Draft draft);

}  // namespace neurocensus::reference
