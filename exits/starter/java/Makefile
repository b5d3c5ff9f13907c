# The class that implements the exit.
CLASS = Checker

SOURCES = $(shell find src -name '*.java')
# An exit is one file, so the libraries that you put in lib/ become part of its jar.
LIBRARIES = $(wildcard lib/*.jar)

EXIT_NAME.jar: $(SOURCES) $(LIBRARIES) Makefile
	rm -rf build && mkdir -p build/classes/META-INF/services build/services
	@# Two libraries may both list providers of one service, such as JDBC drivers. The lists are joined.
	cd build/classes && for library in $(LIBRARIES); do \
		jar -xf "../../$$library" || exit; \
		for list in $$(ls META-INF/services); do \
			(cat "META-INF/services/$$list" && echo) >>"../services/$$list" && rm "META-INF/services/$$list"; \
		done; \
	done
	cp -R build/services build/classes/META-INF
	rm -f build/classes/META-INF/MANIFEST.MF build/classes/META-INF/*.SF
	find build/classes -name module-info.class -delete
	javac --release 17 -encoding UTF-8 -cp build/classes -d build/classes $(SOURCES)
	printf 'Main-Class: xmitq.exit.Host\nMulti-Release: true\nXmitq-Exit: %s\n' '$(CLASS)' >build/manifest
	jar cfm $@ build/manifest -C build/classes .
