#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

namespace neurocensus {

enum class ElementType : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float32,
  float64
};

/// A borrowed, contiguous array of numbers.
struct ArrayView {
  const void* data = nullptr;
  std::int64_t size = 0;
  ElementType type = ElementType::float32;

  ArrayView() = default;

  template <class T>
  ArrayView(const T* first, std::int64_t length) : data(first), size(length), type(type_of<T>()) {}

  /// Borrows a `std::vector` or `std::array`.
  template <class Container, class = typename Container::value_type>
  ArrayView(const Container& container)  // NOLINT(google-explicit-constructor)
      : ArrayView(container.data(), static_cast<std::int64_t>(container.size())) {}
  /// A temporary would be gone before the view is used.
  template <class Container, class = typename Container::value_type>
  ArrayView(const Container&&) = delete;

 private:
  template <class T>
  static constexpr ElementType type_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
    if (std::is_floating_point_v<T>) {
      return sizeof(T) == 4 ? ElementType::float32 : ElementType::float64;
    }
    constexpr int width = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T)) / 2;
    return static_cast<ElementType>(2 * width + (std::is_unsigned_v<T> ? 1 : 0));
  }
};

enum class Layout : std::uint8_t {
  dense_by_cell,  ///< Row-major cells x genes.
  dense_by_gene,  ///< Column-major cells x genes.
  csr,            ///< `offsets` has one entry per cell, and one more; `indices` are genes.
  csc             ///< `offsets` has one entry per gene, and one more; `indices` are cells.
};

/// A borrowed cells x genes matrix of raw counts, which may be fractional.
///
/// `indices` and `offsets` are 32- or 64-bit signed integers. Indices need not be sorted, and
/// repeated entries add up. A function that meets a negative or non-finite count, or an index out
/// of range, throws `std::invalid_argument`.
struct CountsView {
  std::int64_t num_cells = 0;
  std::int64_t num_genes = 0;
  Layout layout = Layout::csr;
  ArrayView values;
  ArrayView indices;
  ArrayView offsets;
};

/// One cell's non-zero counts, borrowed.
struct Row {
  const std::int32_t* genes = nullptr;
  const float* values = nullptr;
  std::int64_t size = 0;
};

/// Some cells' counts, owned, as CSR.
struct SparseRows {
  std::int64_t num_genes = 0;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> genes;
  std::vector<float> values;

  [[nodiscard]] std::int64_t num_cells() const {
    return static_cast<std::int64_t>(offsets.size()) - 1;
  }
  [[nodiscard]] Row row(std::int64_t i) const {
    return {genes.data() + offsets[i], values.data() + offsets[i], offsets[i + 1] - offsets[i]};
  }
  [[nodiscard]] CountsView view() const& {
    return {num_cells(), num_genes, Layout::csr, values, genes, offsets};
  }
  void view() const&& = delete;
};

}  // namespace neurocensus
