#include "factors/principal.hpp"

#include <Eigen/Eigenvalues>

#include "kernels/dispatch.hpp"
#include "kernels/embedding.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace {

constexpr int num_iterations = 7;
constexpr int spare_components = 8;

using Table = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Table multiply(const SparseRows& rows, const Table& table, const Runner& runner) {
  const auto kernel = kernels::select<kernels::Embedding>(runner.instruction_set());
  Table product(rows.num_cells(), table.cols());
  runner.for_ranges(rows.num_cells(), 32, [&](std::int64_t begin, std::int64_t end, int) {
    for (std::int64_t i = begin; i < end; ++i) {
      const Row row = rows.row(i);
      kernel.combine_rows(row.genes, row.values, row.size, table.data(), table.cols(),
                          product.row(i).data());
    }
  });
  return product;
}

/// Centres each group of rows, and returns the last mean.
Eigen::RowVectorXf centre(Table& scores, const std::vector<std::int64_t>& offsets) {
  Eigen::RowVectorXf mean = Eigen::RowVectorXf::Zero(scores.cols());
  for (std::size_t k = 0; k + 1 < offsets.size(); ++k) {
    auto group = scores.middleRows(offsets[k], offsets[k + 1] - offsets[k]);
    if (group.rows() == 0) continue;
    Eigen::RowVectorXd sum = Eigen::RowVectorXd::Zero(scores.cols());
    for (const auto& row : group.rowwise()) sum += row.cast<double>();
    mean = (sum / static_cast<double>(group.rows())).cast<float>();
    group.rowwise() -= mean;
  }
  return mean;
}

/// Gram-Schmidt. A column that adds no direction becomes zero.
Eigen::MatrixXd orthonormalise(Eigen::MatrixXd basis) {
  for (Eigen::Index j = 0; j < basis.cols(); ++j) {
    const double before = basis.col(j).norm();
    for (Eigen::Index i = 0; i < j; ++i) {
      basis.col(j) -= basis.col(i).dot(basis.col(j)) * basis.col(i);
    }
    const double after = basis.col(j).norm();
    basis.col(j) *= after > 1e-9 * before ? 1 / after : 0;
  }
  return basis;
}

template <class Matrix>
std::vector<typename Matrix::Scalar> flatten(const Matrix& matrix) {
  return {matrix.data(), matrix.data() + matrix.size()};
}

}  // namespace

PrincipalAxes principal_axes(const SparseRows& rows, const std::vector<std::int64_t>& group_offsets,
                             int count, std::uint64_t seed, const Runner& runner) {
  const std::int64_t width = round_up(count + spare_components, kernels::padding);
  const SparseRows columns = transposed(rows);
  Eigen::MatrixXd image(rows.num_genes, width);
  Random random(seed, 0);
  for (double& value : image.reshaped()) value = random.uniform() - 0.5;

  Eigen::MatrixXd basis;
  for (int iteration = 0; iteration < num_iterations; ++iteration) {
    basis = orthonormalise(image);
    Table scores = multiply(rows, basis.cast<float>(), runner);
    centre(scores, group_offsets);
    image = multiply(columns, scores, runner).cast<double>();
  }

  // Eigen's blocked products follow the processor's cache sizes, and round accordingly.
  const Eigen::MatrixXd covariance = basis.transpose().lazyProduct(image);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(covariance);
  const Eigen::MatrixXd rotation = solver.eigenvectors().rowwise().reverse();
  const Table axes = basis.lazyProduct(rotation).cast<float>();
  Table scores = multiply(rows, axes, runner);
  const Eigen::RowVectorXf mean = centre(scores, group_offsets);
  const Eigen::VectorXd variances =
      solver.eigenvalues().reverse().cwiseMax(0) / static_cast<double>(rows.num_cells());
  return {width, flatten(axes), flatten(scores), flatten(mean), flatten(variances)};
}

}  // namespace neurocensus
