#pragma once

// What each barcode holds, and which of them are cells.

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "kernels/mixture.hpp"
#include "neurocensus/quality.hpp"

namespace neurocensus {

/// Counts each cell's total, its mitochondrial counts and its genes, as a part of any pass.
class Census {
 public:
  /// Adds what a pass needs to its tables. `mitochondrial` may be empty.
  static void add_tables(Arrays& tables, const std::vector<float>& depth_weights,
                         const std::vector<std::uint8_t>& mitochondrial);
  /// Takes the pass's outputs for `cells`.
  static void record(const Arrays& outputs, const CellList& cells, Quality& quality);

  Census(const Arrays& tables, const PassCells& cells, Arrays& outputs);
  void count(std::int64_t i, Row row) const;

 private:
  const std::vector<std::int32_t>* kinds_;
  std::vector<float>* outputs_;
  kernels::Mixture kernels_;
};

/// Flags the empty droplets in each batch that is unfiltered, and takes them out of `data`.
/// Returns the rates of their RNA, or nothing if there are none.
std::vector<float> call_cells(Dataset& data, const std::vector<std::uint8_t>& mitochondrial,
                              Quality& quality, const Runner& runner);

/// Tables: those of a `Census`, and the `soup`'s share of each gene. Outputs: the census, and each
/// barcode's `surprise`.
extern const Pass::Kind census_pass;

}  // namespace neurocensus
