#include "counts/memory_source.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace neurocensus {
namespace {

constexpr float max_count = 1e9F;
constexpr std::int64_t poll_entries = 1 << 20;

template <class Visitor>
void with_type(const ArrayView& array, const Visitor& visitor) {
  switch (array.type) {
    case ElementType::int8:
      return visitor(static_cast<const std::int8_t*>(array.data));
    case ElementType::uint8:
      return visitor(static_cast<const std::uint8_t*>(array.data));
    case ElementType::int16:
      return visitor(static_cast<const std::int16_t*>(array.data));
    case ElementType::uint16:
      return visitor(static_cast<const std::uint16_t*>(array.data));
    case ElementType::int32:
      return visitor(static_cast<const std::int32_t*>(array.data));
    case ElementType::uint32:
      return visitor(static_cast<const std::uint32_t*>(array.data));
    case ElementType::int64:
      return visitor(static_cast<const std::int64_t*>(array.data));
    case ElementType::uint64:
      return visitor(static_cast<const std::uint64_t*>(array.data));
    case ElementType::float32:
      return visitor(static_cast<const float*>(array.data));
    case ElementType::float64:
      return visitor(static_cast<const double*>(array.data));
  }
}

[[noreturn]] void corrupt(const std::string& cause) {
  throw std::invalid_argument("The sparse matrix is corrupt: " + cause +
                              ". Export the counts again.");
}

bool is_index(const ArrayView& array) {
  return array.type == ElementType::int32 || array.type == ElementType::int64;
}

std::int64_t index_at(const ArrayView& array, std::int64_t position) {
  return array.type == ElementType::int32 ? static_cast<const std::int32_t*>(array.data)[position]
                                          : static_cast<const std::int64_t*>(array.data)[position];
}

std::vector<std::int64_t> checked_offsets(const CountsView& counts) {
  const std::int64_t lines = counts.layout == Layout::csr ? counts.num_cells : counts.num_genes;
  if (!is_index(counts.indices) || !is_index(counts.offsets)) {
    corrupt("its indices are not 32- or 64-bit integers");
  }
  if (counts.offsets.size != lines + 1) corrupt("its offsets do not match its shape");
  std::vector<std::int64_t> offsets(lines + 1);
  for (std::int64_t i = 0; i <= lines; ++i) offsets[i] = index_at(counts.offsets, i);
  check_offsets(offsets, std::min(counts.values.size, counts.indices.size));
  return offsets;
}

[[noreturn]] void bad_count(float value, std::int64_t cell, std::int32_t gene) {
  std::ostringstream message;
  message << "Counts must ";
  if (std::isnan(value)) {
    message << "not be missing (NaN)";
  } else if (value < 0) {
    message << "not be negative";
  } else {
    message << (std::isinf(value) ? "not be infinite" : "be at most 1e9");
  }
  message << ", but cell " << cell << " holds " << value << " for gene " << gene
          << " (counting from 0). Raw counts are needed, not scaled data.";
  throw std::invalid_argument(message.str());
}

/// Whether genes increase within range and every value is a positive count. Branch-free, since
/// nearly every row passes.
bool is_tidy(Row row, std::int64_t num_genes) {
  if (row.size == 0) return true;
  int faults = 0;
  for (std::int64_t i = 1; i < row.size; ++i) faults |= row.genes[i] <= row.genes[i - 1] ? 1 : 0;
  for (std::int64_t i = 0; i < row.size; ++i) {
    faults |= (row.values[i] > 0 ? 0 : 1) | (row.values[i] <= max_count ? 0 : 1);
  }
  return faults == 0 && row.genes[0] >= 0 && row.genes[row.size - 1] < num_genes;
}

Row tidy(Row row, std::int64_t num_genes, std::int64_t cell, LocalSource::Buffer& buffer) {
  if (is_tidy(row, num_genes)) return row;
  std::vector<std::pair<std::int32_t, float>> entries;
  entries.reserve(row.size);
  for (std::int64_t i = 0; i < row.size; ++i) {
    const auto [gene, value] = std::pair(row.genes[i], row.values[i]);
    if (gene < 0 || gene >= num_genes) {
      corrupt("cell " + std::to_string(cell) + " has a gene index out of range");
    }
    if (std::isnan(value) || value < 0 || value > max_count) {
      bad_count(value, cell, gene);
    }
    if (value > 0) entries.emplace_back(gene, value);
  }
  std::sort(entries.begin(), entries.end());
  buffer.genes.clear();
  buffer.values.clear();
  for (const auto& [gene, value] : entries) {
    if (!buffer.genes.empty() && buffer.genes.back() == gene) {
      buffer.values.back() += value;
    } else {
      buffer.genes.push_back(gene);
      buffer.values.push_back(value);
    }
  }
  return {buffer.genes.data(), buffer.values.data(),
          static_cast<std::int64_t>(buffer.genes.size())};
}

ArrayView slice(ArrayView array, std::int64_t begin, std::int64_t end) {
  array.data = static_cast<const char*>(array.data) + begin * element_size(array.type);
  array.size = end - begin;
  return array;
}

}  // namespace

std::int64_t element_size(ElementType type) {
  constexpr std::int64_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
  return sizes[static_cast<int>(type)];
}

void check_offsets(const std::vector<std::int64_t>& offsets, std::int64_t num_values) {
  if (offsets.empty() || offsets.front() < 0 || !std::is_sorted(offsets.begin(), offsets.end()) ||
      offsets.back() > num_values) {
    corrupt("its offsets decrease or point outside its values");
  }
}

Row checked_row(ArrayView values, ArrayView indices, std::int64_t begin, std::int64_t end,
                std::int64_t num_genes, std::int64_t cell, LocalSource::Buffer& buffer) {
  values = slice(values, begin, end);
  indices = slice(indices, begin, end);
  Row row{static_cast<const std::int32_t*>(indices.data), static_cast<const float*>(values.data),
          values.size};
  if (indices.type != ElementType::int32) {
    buffer.genes.resize(row.size);
    with_type(indices, [&](const auto* genes) {
      std::transform(genes, genes + row.size, buffer.genes.begin(), [&](auto gene) {
        const auto wide = static_cast<std::int64_t>(gene);
        return static_cast<std::int32_t>(wide < 0 || wide >= num_genes ? -1 : wide);
      });
    });
    row.genes = buffer.genes.data();
  }
  if (values.type != ElementType::float32) {
    buffer.values.resize(row.size);
    with_type(values, [&](const auto* first) {
      std::transform(first, first + row.size, buffer.values.begin(),
                     [](auto value) { return static_cast<float>(value); });
    });
    row.values = buffer.values.data();
  }
  return tidy(row, num_genes, cell, buffer);
}

MemorySource::MemorySource(const CountsView& counts, std::int64_t first_cell,
                           const Execution& execution)
    : counts_(counts), first_cell_(first_cell) {
  constexpr std::int64_t limit = std::numeric_limits<std::int32_t>::max();
  if (std::min(counts.num_cells, counts.num_genes) < 0 ||
      std::max(counts.num_cells, counts.num_genes) > limit) {
    throw std::invalid_argument("The numbers of cells and genes must be between 0 and 2^31 - 1.");
  }
  if (counts.layout == Layout::csr || counts.layout == Layout::csc) {
    offsets_ = checked_offsets(counts);
    if (counts.layout == Layout::csc) transpose(Runner(execution));
  } else if (counts.values.size != counts.num_cells * counts.num_genes) {
    throw std::invalid_argument("A dense matrix must hold cells x genes values.");
  }
}

void MemorySource::transpose(const Runner& runner) {
  std::vector<std::int64_t> starts(counts_.num_cells + 2);
  for (std::int64_t i = offsets_.front(); i < offsets_.back(); ++i) {
    if (i % poll_entries == 0) runner.poll();
    const std::int64_t cell = index_at(counts_.indices, i);
    if (cell < 0 || cell >= counts_.num_cells) corrupt("a cell index is out of range");
    ++starts[cell + 2];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  runner.resize(transposed_genes_, starts.back());
  runner.resize(transposed_values_, starts.back());
  with_type(counts_.values, [&](const auto* values) {
    for (std::int32_t gene = 0; gene < counts_.num_genes; ++gene) {
      runner.poll();
      for (std::int64_t i = offsets_[gene]; i < offsets_[gene + 1]; ++i) {
        const std::int64_t target = starts[index_at(counts_.indices, i) + 1]++;
        transposed_genes_[target] = gene;
        transposed_values_[target] = static_cast<float>(values[i]);
      }
    }
  });
  starts.pop_back();
  offsets_ = std::move(starts);
  counts_.layout = Layout::csr;
  counts_.values = transposed_values_;
  counts_.indices = transposed_genes_;
}

std::int64_t MemorySource::size_bound(std::int64_t cell, Buffer& buffer) const {
  return offsets_.empty() ? read_dense(cell, buffer).size : offsets_[cell + 1] - offsets_[cell];
}

Row MemorySource::read(std::int64_t cell, Buffer& buffer) const {
  if (offsets_.empty()) {
    return tidy(read_dense(cell, buffer), counts_.num_genes, first_cell_ + cell, buffer);
  }
  return checked_row(counts_.values, counts_.indices, offsets_[cell], offsets_[cell + 1],
                     counts_.num_genes, first_cell_ + cell, buffer);
}

Row MemorySource::read_dense(std::int64_t cell, Buffer& buffer) const {
  const bool by_cell = counts_.layout == Layout::dense_by_cell;
  const std::int64_t first = by_cell ? cell * counts_.num_genes : cell;
  const std::int64_t stride = by_cell ? 1 : counts_.num_cells;
  buffer.genes.resize(counts_.num_genes);
  buffer.values.resize(counts_.num_genes);
  std::int64_t size = 0;
  with_type(counts_.values, [&](const auto* values) {
    for (std::int32_t gene = 0; gene < counts_.num_genes; ++gene) {
      const auto value = static_cast<float>(values[first + gene * stride]);
      buffer.genes[size] = gene;
      buffer.values[size] = value;
      size += value != 0 ? 1 : 0;
    }
  });
  return {buffer.genes.data(), buffer.values.data(), size};
}

std::unique_ptr<CountSource> memory_source(const CountsView& counts, std::int64_t first_cell,
                                           const Execution& execution) {
  return std::make_unique<MemorySource>(counts, first_cell, execution);
}

}  // namespace neurocensus
