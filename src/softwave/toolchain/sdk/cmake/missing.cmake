# Stands for a package that is not there. CMake passes over an unsuitable one and searches on,
# and if it finds no other it shows this text as the version.
set(PACKAGE_VERSION "@REASON@")
set(PACKAGE_VERSION_UNSUITABLE TRUE)
