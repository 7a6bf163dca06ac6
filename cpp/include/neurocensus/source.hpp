#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "neurocensus/counts.hpp"
#include "neurocensus/execution.hpp"

namespace neurocensus {

using CellList = std::vector<std::int64_t>;

/// Which counts to use, and how they were collected. An empty vector means all, or none.
struct Design {
  std::vector<std::uint8_t> gene_mask;  ///< Non-zero for each gene to use.
  std::vector<std::uint8_t> cell_mask;  ///< Non-zero for each cell to use.
  std::vector<std::int32_t> batches;    ///< Each cell's batch, numbered from 0.
};

using Values = std::variant<std::vector<std::int32_t>, std::vector<std::int64_t>,
                            std::vector<float>, std::vector<double>>;

/// Plain named arrays, which can travel to another machine.
struct Arrays : std::map<std::string, Values> {
  using map::map;

  template <class T>
  [[nodiscard]] const std::vector<T>& get(const std::string& name) const {
    return std::get<std::vector<T>>(at(name));
  }
  template <class T>
  [[nodiscard]] std::vector<T> take(const std::string& name) {
    return std::move(std::get<std::vector<T>>(at(name)));
  }
  /// Stores the values, and returns them in their new place.
  template <class T>
  std::vector<T>& put(const std::string& name, std::vector<T> values) {
    return (*this)[name].template emplace<std::vector<T>>(std::move(values));
  }
};

/// A vector of sums for each group of cells; empty for a group that nothing was added to. Terms are
/// rounded to a fixed binary place, so that sums are exact and their order is immaterial.
using GroupSums = std::vector<std::vector<double>>;

class PassCells;
class Runner;

/// Work that an algorithm wants done on the counts of some cells, wherever they are kept.
class Pass {
 public:
  /// Returns the outputs for some cells, and adds to their sums. Many threads may call it at once.
  using Work = std::function<Arrays(const PassCells&)>;
  struct Kind {
    const char* name;
    Work (*prepare)(const Arrays& tables, const Runner& runner);  ///< Work may borrow `tables`.
  };

  Pass(const Kind& kind, Arrays tables) : kind_(kind), tables_(std::move(tables)) {}
  /// The same pass again, in another process that has this version of the library.
  Pass(const std::string& name, Arrays tables);

  [[nodiscard]] std::string name() const { return kind_.name; }
  [[nodiscard]] const Arrays& tables() const { return tables_; }
  /// The first call prepares the work, which later ones share.
  [[nodiscard]] const Work& work(const Runner& runner) const;

 private:
  Kind kind_;
  Arrays tables_;
  mutable std::mutex preparing_;
  mutable Work work_;
};

/// Counts, wherever they are kept. The algorithms reach them through `fetch` and `run` alone.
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

  /// The counts of `cells`, in that order, by increasing gene and without zeros.
  [[nodiscard]] virtual SparseRows fetch(const CellList& cells,
                                         const Execution& execution) const = 0;

  /// Runs a pass over `cells`, which ascend. Each of `inputs` has equally many values for every one
  /// of them, in their order. Adds to `sums`, and returns the outputs.
  ///
  /// Over blocks of cells the outputs concatenate and the sums add up. Unless overridden, this
  /// fetches one block after another.
  virtual Arrays run(const Pass& pass, const CellList& cells, const Arrays& inputs, GroupSums& sums,
                     const Execution& execution) const;

  /// Each cell's weighted total. This reads, and so checks, every count.
  [[nodiscard]] std::vector<float> depths(const std::vector<float>& weights,
                                          const Execution& execution) const;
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

/// Counts that are read as they are needed. The files stay open, so they may be moved meanwhile.
[[nodiscard]] std::unique_ptr<CountSource> file_source(CountsFile file);

}  // namespace neurocensus
