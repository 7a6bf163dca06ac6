include(CMakeFindDependencyMacro)
# The library is static, so its users link the OpenMP runtime. Eigen is compiled in.
find_dependency(OpenMP COMPONENTS CXX)
include(${CMAKE_CURRENT_LIST_DIR}/neurocensus-targets.cmake)
