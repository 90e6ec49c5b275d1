include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" IS_X86_64)
if(IS_X86_64)
    set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/phrase_parser_avx2.c PROPERTIES
        COMPILE_OPTIONS "-mavx2;-mbmi;-mbmi2")
endif()
