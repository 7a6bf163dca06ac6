#pragma once

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "kernels/panel.hpp"
#include "neurocensus/model.hpp"

namespace neurocensus {

/// The E step: the best cluster of each of `wanted`, which ascend and have counts. `cells` and the
/// result cover the whole source. Misfits are measured only if `with_misfits`.
[[nodiscard]] Assignment best_clusters(const CountSource& counts, const Model& model,
                                       const CellList& wanted, const Cells& cells,
                                       bool with_misfits, const Runner& runner);

/// Tables: the model's arrays, `numbers` (its typical depth, whether it rescales, and whether to
/// measure misfits), and the `depths` and `batches` of cells that span those to come.
/// Inputs: `depths` and `batches`. Outputs: the members of `Assignment`.
extern const Pass::Kind e_step_pass;

/// A model's log-likelihood, laid out for scoring sparse rows: the E step.
///
/// With u = r/mean and exposure e, a cell scores -sum x ln(u + e) - sum r ln(1 + e/u). The first
/// sum runs over its non-zeros. The second is smooth in depth, and is interpolated from a table.
///
/// Clusters are scored sixteen at a time, so similar clusters should have adjacent numbers. With
/// many clusters, the most telling genes first rule out the panels where the cell cannot belong.
class Scorer {
 public:
  struct alignas(64) Workspace {
    std::vector<std::int32_t> indices;
    std::vector<float> values;
    std::vector<double> scores;
    std::vector<double> panel_best;
  };

  struct Cell {
    float depth;
    std::int32_t batch;
  };

  /// Borrows `model`. It can score cells within the depths that their batch has in `span`.
  Scorer(const Model& model, const Cells& span, const Runner& runner);

  /// Leaves each cluster's log-likelihood, prior included, in `workspace.scores`.
  void score(Row row, Cell cell, Workspace& workspace) const;

  /// Writes everything but the misfit to place `i` of `result`.
  void assign(Row row, Cell cell, Workspace& workspace, Assignment& result, std::int64_t i) const;

  /// Call it after `assign`, with the same workspace.
  [[nodiscard]] float misfit(Row row, Cell cell, std::int32_t cluster, Workspace& workspace) const;

 private:
  /// The tables for one set of genes.
  struct Stage {
    std::int32_t first_slot = 0;
    std::int32_t num_genes = 0;
    Panel panels;                                 ///< One after another.
    std::vector<std::vector<float>> factors;      ///< By batch + 1, then gene.
    std::vector<std::vector<double>> zero_terms;  ///< By batch + 1, then octave and cluster.
  };
  /// The octaves of depth, relative to the typical depth, tabulated for one batch.
  struct Octaves {
    int first = 0;
    int count = 0;
  };

  void find_octaves(const Cells& span);
  void add_stage(const std::vector<std::int32_t>& genes, const Runner& runner);
  void score_stage(const Stage& stage, Row row, Cell cell, double cutoff,
                   Workspace& workspace) const;
  [[nodiscard]] std::int32_t batch_slot(Cell cell) const;
  [[nodiscard]] double relative_depth(Cell cell) const;

  const Model* model_;
  kernels::Mixture kernels_;
  std::int32_t num_panels_;
  std::vector<double> log_priors_;
  std::vector<std::int32_t> slots_;  ///< For each gene, its place in the stages, or -1.
  std::vector<std::int32_t> used_;   ///< For each gene, itself, or -1 if it is left out.
  std::vector<Octaves> octaves_;
  std::vector<Stage> stages_;
};

}  // namespace neurocensus
