#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/panel.hpp"
#include "paper/columns.hpp"

namespace neurocensus::paper {

/// Cells, each with its new label.
using Changes = std::vector<std::pair<std::int32_t, std::int32_t>>;

/// The E step: each cell's two best clusters, on a dense copy of the selected genes.
///
/// Late in EM few clusters change. Only those are scored again, and a bound on the scores of the
/// others shows when that is not enough.
class Leaders {
 public:
  using Terms = kernels::Paper::Terms;

  /// Borrows `counts`, `columns` and `runner`.
  Leaders(const Scaled& counts, const Columns& columns, std::int32_t num_selected,
          const Runner& runner);

  /// Takes other genes, and forgets all scores.
  void use_genes(const std::vector<std::int32_t>& genes);

  /// Follows a renumbering of the clusters; those given `unassigned` are forgotten.
  void renumber(const std::vector<std::int32_t>& numbers);

  /// Scores the `changed` clusters again, so that the first `ranks` (1 or 2) leaders are right.
  void update(const std::vector<Terms>& all, const std::vector<Terms>& changed, int ranks);

  /// The cells whose best cluster is not their label.
  [[nodiscard]] Changes changes_to(const std::vector<std::int32_t>& labels) const;

  [[nodiscard]] std::int32_t label(int rank, std::int32_t cell) const {
    return blocks_[cell / block_cells].labels[rank][cell % block_cells];
  }
  [[nodiscard]] float margin(std::int32_t cell) const {
    const auto& scores = blocks_[cell / block_cells].scores;
    return scores[0][cell % block_cells] - scores[1][cell % block_cells];
  }

 private:
  static constexpr int block_cells = kernels::Paper::block_cells;

  const Scaled* counts_;
  const Columns* columns_;
  const Runner* runner_;
  kernels::Paper kernels_;
  std::vector<kernels::Paper::Leaders> blocks_;
  Panel dense_;  ///< By block of cells and slot.
  std::vector<std::int32_t> slot_genes_;
  std::vector<std::int32_t> slots_;  ///< Of each selected gene.
};

}  // namespace neurocensus::paper
