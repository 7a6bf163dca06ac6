#pragma once

#include <cstdint>
#include <vector>

#include "counts/rows.hpp"
#include "mixture/panel.hpp"
#include "neurocensus/source.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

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

  /// Borrows `model` and `cells`.
  Scorer(const Model& model, const Cells& cells, const Runner& runner);

  /// Leaves each cluster's log-likelihood, prior included, in `workspace.scores`.
  void score(Row row, std::int64_t cell, Workspace& workspace) const;

  /// Writes everything but the misfit to the cell's place in `result`.
  void assign(Row row, std::int64_t cell, Workspace& workspace, Assignment& result) const;

  /// Call it after `assign`, with the same workspace.
  [[nodiscard]] float misfit(Row row, std::int64_t cell, std::int32_t cluster,
                             Workspace& workspace) const;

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

  void find_octaves();
  void add_stage(const std::vector<std::int32_t>& genes, const Runner& runner);
  void score_stage(const Stage& stage, Row row, std::int64_t cell, double cutoff,
                   Workspace& workspace) const;
  [[nodiscard]] std::int32_t batch_slot(std::int64_t cell) const;
  [[nodiscard]] double relative_depth(std::int64_t cell) const;

  const Model* model_;
  const Cells* cells_;
  kernels::Mixture kernels_;
  std::int32_t num_panels_;
  std::vector<double> log_priors_;
  std::vector<std::int32_t> slots_;  ///< For each gene, its place in the stages, or -1.
  std::vector<std::int32_t> used_;   ///< For each gene, itself, or -1 if it is left out.
  std::vector<Octaves> octaves_;
  std::vector<Stage> stages_;
};

}  // namespace neurocensus
