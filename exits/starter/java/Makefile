# The class that implements the exit.
CLASS = Checker

SOURCES = $(shell find src -name '*.java')
# An exit is one file, so the libraries that you put in lib/ become part of its jar.
LIBRARIES = $(wildcard lib/*.jar)

EXIT_NAME.jar: $(SOURCES) $(LIBRARIES) Makefile
	rm -rf build && mkdir -p build/classes
	cd build/classes && for library in $(LIBRARIES); do jar -xf "../../$$library" || exit; done
	rm -f build/classes/META-INF/MANIFEST.MF build/classes/META-INF/*.SF build/classes/module-info.class
	javac --release 17 -encoding UTF-8 -cp build/classes -d build/classes $(SOURCES)
	printf 'Main-Class: xmitq.exit.Host\nXmitq-Exit: %s\n' '$(CLASS)' >build/manifest
	jar --create --file $@ --manifest build/manifest -C build/classes .
