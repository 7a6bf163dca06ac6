# The library, its headers, and the files that find_package(neurocensus) reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_directory ${CMAKE_INSTALL_LIBDIR}/cmake/neurocensus)
install(TARGETS neurocensus EXPORT neurocensus-targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY cpp/include/neurocensus TYPE INCLUDE)
install(EXPORT neurocensus-targets NAMESPACE neurocensus:: DESTINATION ${config_directory})
write_basic_package_version_file(neurocensus-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/neurocensus-config.cmake ${PROJECT_BINARY_DIR}/neurocensus-config-version.cmake
  DESTINATION ${config_directory})
install(FILES LICENSE TYPE DOC)
