#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "neurocensus/counts.hpp"
#include "neurocensus/execution.hpp"
#include "neurocensus/model.hpp"

namespace neurocensus {

/// Some cells' counts, as sorted CSR without zeros.
struct Sample {
  std::int64_t num_genes = 0;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> genes;
  std::vector<float> values;

  [[nodiscard]] std::int64_t num_cells() const {
    return static_cast<std::int64_t>(offsets.size()) - 1;
  }
};

/// What the model needs to know of each cell besides its counts.
struct Cells {
  std::vector<float> depths;          ///< A cell of depth 0 is passed over.
  std::vector<std::int32_t> batches;  ///< Empty without batches; -1 for an average batch.
};

/// A cell leaving one group and joining another. Either may be `unassigned`.
struct Move {
  std::int64_t cell;
  std::int32_t from;
  std::int32_t to;
  float depth;
};

/// For each gene in turn, a group's sum of counts x and its sum of x (x - 1)/depth.
///
/// Terms are rounded to a fixed binary place, so that sums are exact and their order is immaterial.
using GeneSums = std::vector<double>;

/// Counts, wherever they are kept. The algorithms reach them through these operations alone.
///
/// Over blocks of cells the results concatenate or add up, so a distributed source applies
/// `memory_source` to each block and combines what comes back.
class CountSource {
 public:
  CountSource() = default;
  CountSource(const CountSource&) = delete;
  CountSource& operator=(const CountSource&) = delete;
  virtual ~CountSource() = default;

  [[nodiscard]] virtual std::int64_t num_cells() const = 0;
  [[nodiscard]] virtual std::int64_t num_genes() const = 0;

  /// Whether each call is a round trip, so that samples should be fetched many at a time. A remote
  /// source is called from the caller's thread only; any other, from several threads at once.
  [[nodiscard]] virtual bool is_remote() const { return false; }

  /// Each cell's weighted total. This reads, and so checks, every count.
  [[nodiscard]] virtual std::vector<float> depths(const std::vector<float>& weights,
                                                  const Execution& execution) const = 0;

  /// The counts of `cells`, in that order.
  [[nodiscard]] virtual Sample fetch(const std::vector<std::int64_t>& cells,
                                     const Execution& execution) const = 0;

  /// Updates each group's sums for `moves`, which ascend by cell.
  virtual void tally(const std::vector<Move>& moves, std::vector<GeneSums>& sums,
                     const Execution& execution) const = 0;

  /// Each cell's best cluster. Misfits are measured only if `with_misfits`.
  [[nodiscard]] virtual Assignment assign(const Model& model, const Cells& cells, bool with_misfits,
                                          const Execution& execution) const = 0;
};

/// Counts in memory, which must outlive the source. CSC is transposed into a copy.
/// `first_cell` is added to cell numbers in error messages.
[[nodiscard]] std::unique_ptr<CountSource> memory_source(const CountsView& counts,
                                                         std::int64_t first_cell = 0,
                                                         const Execution& execution = {});

/// An uncompressed array in native byte order, stored in a file as chunks of equal length.
struct FileArray {
  std::filesystem::path path;
  ElementType type = ElementType::float32;
  std::int64_t chunk_length = 0;           ///< In elements.
  std::vector<std::int64_t> chunk_starts;  ///< In bytes from the start of the file.
};

/// A CSR matrix on disk, such as the datasets of an uncompressed .h5ad file.
struct CountsFile {
  std::int64_t num_genes = 0;
  std::vector<std::int64_t> offsets;  ///< One per cell, and one more.
  FileArray values;
  FileArray indices;
};

/// Counts that are read a cell at a time, as they are needed.
[[nodiscard]] std::unique_ptr<CountSource> file_source(CountsFile file);

}  // namespace neurocensus
