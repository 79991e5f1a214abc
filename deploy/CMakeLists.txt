# cmake --install, and the Debian package that cpack makes of the same files.
include(GNUInstallDirs)

install(TARGETS warpseald warpseal warpseal-bench)
install(FILES man/warpseal.1 man/warpseal-bench.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/warpseald.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
foreach(program warpseal warpseald warpseal-bench)
  install(FILES shell/warpseal.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ${program})
endforeach()
install(DIRECTORY ../docs/ ../config/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}
        PATTERN *.jsonl EXCLUDE)
install(FILES ../LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY grafana prometheus DESTINATION ${CMAKE_INSTALL_DATADIR}/warpseal
        FILES_MATCHING PATTERN *.json PATTERN *.yml PATTERN *_test.yml EXCLUDE)

install(DIRECTORY kubernetes ../tools/pktgen DESTINATION ${CMAKE_INSTALL_DATADIR}/warpseal)

# The prefix is known only when installing.
set(unit ${CMAKE_CURRENT_BINARY_DIR}/warpseal.service)
install(CODE "set(installed_bin \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}\")
              configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/warpseal.service.in\" \"${unit}\" @ONLY)")
install(FILES ${unit} systemd/warpseal-devices.service DESTINATION lib/systemd/system)
install(FILES systemd/af-xdp.conf systemd/no-iommu.conf systemd/vmbus.conf
        DESTINATION ${CMAKE_INSTALL_DATADIR}/warpseal/systemd)
install(FILES systemd/warpseal.sysusers DESTINATION lib/sysusers.d RENAME warpseal.conf)
install(FILES systemd/60-warpseal.rules DESTINATION lib/udev/rules.d)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The warpseal project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "inline IPsec gateway that does its cryptography on the GPU")
set(CPACK_PACKAGE_DESCRIPTION "Packets enter a DPDK port in the clear and leave as standard ESP.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "librte-meta-allpmds, driverctl")  # the NICs' drivers
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${CMAKE_CURRENT_SOURCE_DIR}/debian/postinst ${CMAKE_CURRENT_SOURCE_DIR}/debian/prerm)
include(CPack)
