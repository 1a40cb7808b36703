import java.nio.file.Files;
import java.nio.file.Path;

/** Writes the protobuf file descriptor of each named class into the folder named first. */
public final class Descriptors {
    public static void main(String[] arguments) throws Exception {
        for (int i = 1; i < arguments.length; i++) {
            // By reflection, because each Hadoop jar shades protobuf under another name.
            Object file = Class.forName(arguments[i]).getMethod("getDescriptor").invoke(null);
            Object proto = file.getClass().getMethod("toProto").invoke(file);
            byte[] bytes = (byte[]) proto.getClass().getMethod("toByteArray").invoke(proto);
            Files.write(Path.of(arguments[0], arguments[i]), bytes);
        }
    }
}
