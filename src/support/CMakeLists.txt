fusewright_require_header(boost/beast/http/parser.hpp)
fusewright_static_library(openssl ssl crypto)
fusewright_static_library(sqlite3 sqlite3)
fusewright_layer(support USES base driver LIBRARIES deps::archive deps::openssl deps::sqlite3)
