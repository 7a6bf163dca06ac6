#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace neurocensus {

/// A small symmetric matrix, by its lower triangle.
struct Symmetric {
  int size;
  std::vector<double> values = std::vector<double>(static_cast<std::size_t>(size) * size);

  double& operator()(int row, int column) { return values[row * size + column]; }
  double operator()(int row, int column) const { return values[row * size + column]; }
  void add(const Symmetric& other, double weight) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] += weight * other.values[i];
  }
};

/// The triangular root L of a matrix L L'. A row that depends on earlier ones gets no share
/// in any solution.
class Cholesky {
 public:
  explicit Cholesky(Symmetric matrix) : root_(std::move(matrix)) {
    for (int i = 0; i < root_.size; ++i) {
      for (int j = 0; j <= i; ++j) {
        double value = root_(i, j);
        for (int k = 0; k < j; ++k) value -= root_(i, k) * root_(j, k);
        if (j < i) root_(i, j) = value / root_(j, j);
        if (j == i) root_(i, i) = value > 1e-6 * root_(i, i) + 1e-30 ? std::sqrt(value) : 1e30;
      }
    }
  }

  [[nodiscard]] double diagonal(int i) const { return root_(i, i); }

  /// Solves L x = values.
  [[nodiscard]] std::vector<double> whiten(std::vector<double> values) const {
    for (int i = 0; i < root_.size; ++i) {
      for (int k = 0; k < i; ++k) values[i] -= root_(i, k) * values[k];
      values[i] /= root_(i, i);
    }
    return values;
  }

  /// The columns of the inverse of L, each padded to `width`.
  [[nodiscard]] std::vector<float> whitening(int width) const {
    std::vector<float> columns(static_cast<std::size_t>(root_.size) * width);
    for (int j = 0; j < root_.size; ++j) {
      std::vector<double> unit(root_.size);
      unit[j] = 1;
      unit = whiten(std::move(unit));
      for (int i = j; i < root_.size; ++i) {
        columns[j * width + i] = root_(i, i) < 1e30 ? static_cast<float>(unit[i]) : 0;
      }
    }
    return columns;
  }

  /// Solves L L' x = values.
  [[nodiscard]] std::vector<double> solve(std::vector<double> values) const {
    values = whiten(std::move(values));
    for (int i = root_.size - 1; i >= 0; --i) {
      values[i] /= root_(i, i);
      for (int k = 0; k < i; ++k) values[k] -= root_(i, k) * values[i];
    }
    return values;
  }

 private:
  Symmetric root_;
};

}  // namespace neurocensus
