import java.io.File;
import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenIdentifier;
import org.apache.hadoop.hdfs.server.namenode.NameNodeAdapter;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.security.token.delegation.AbstractDelegationTokenSecretManager;

/**
 * Runs an HDFS with Kerberos, from the settings on the class path. Its first name node stands by.
 * It answers each line of its input with one that starts with `=`.
 */
class SecuredHdfs {
  static MiniDFSCluster cluster;
  static final Configuration conf = new Configuration();

  public static void main(String[] arguments) throws Exception {
    var topology = new MiniDFSNNTopology().addNameservice(new MiniDFSNNTopology.NSConf("pair")
        .addNN(new MiniDFSNNTopology.NNConf("first").setIpcPort(8021))
        .addNN(new MiniDFSNNTopology.NNConf("second").setIpcPort(8020)));
    var builder = new MiniDFSCluster.Builder(new Configuration(), new File(arguments[0]));
    cluster = builder.nnTopology(topology).build();
    cluster.transitionToActive(1);
    System.out.println("=");
    for (var lines = new java.util.Scanner(System.in); lines.hasNextLine(); ) {
      System.out.println("=" + obey(lines.nextLine().split(" ")));
    }
    System.exit(0);
  }

  static Object obey(String[] words) throws Exception {
    FileSystem hdfs = cluster.getFileSystem(1);
    var secrets = NameNodeAdapter.getDtSecretManager(cluster.getNamesystem(1));
    switch (words[0]) {
      case "own" -> { // PATH OWNER MODE [CONTENT]: a folder, or a file
        var path = new Path(words[1]);
        if (words.length == 4) {
          hdfs.mkdirs(path);
        } else {
          try (var file = hdfs.create(path)) {
            file.writeBytes(words[4]);
          }
        }
        hdfs.setOwner(path, words[2], null);
        hdfs.setPermission(path, new FsPermission(words[3]));
        return hdfs.getFileStatus(path).getModificationTime();
      }
      case "owner" -> {
        var path = new Path(words[1]);
        return hdfs.exists(path) ? hdfs.getFileStatus(path).getOwner() : "";
      }
      case "lifetime" -> { // SECONDS, for the tokens that are made from now on
        var field = AbstractDelegationTokenSecretManager.class.getDeclaredField("tokenMaxLifetime");
        field.setAccessible(true);
        field.setLong(secrets, Long.parseLong(words[1]) * 1000);
        return "";
      }
      case "token" -> { // OWNER RENEWER SERVICE
        var identifier = new DelegationTokenIdentifier(new Text(words[1]), new Text(words[2]), null);
        var token = new Token<>(identifier, secrets);
        token.setService(new Text(words[3]));
        return token.encodeToUrlString();
      }
      case "extract" -> { // FILE
        var all = Credentials.readTokenStorageFile(new File(words[1]), conf).getAllTokens();
        var found = all.stream().filter(it -> it.getKind().toString().startsWith("HDFS"));
        return found.findAny().get().encodeToUrlString();
      }
      default -> { // try TOKEN, on a new connection
        var token = new Token<DelegationTokenIdentifier>();
        token.decodeFromUrlString(words[1]);
        token.setService(new Text("127.0.0.1:8020"));
        var holder = UserGroupInformation.createRemoteUser("holder");
        holder.addToken(token);
        return holder.doAs((PrivilegedExceptionAction<String>) () -> {
          try (var own = FileSystem.newInstance(new Path("hdfs://localhost:8020").toUri(), conf)) {
            return "taken " + own.exists(new Path("/"));
          } catch (java.io.IOException refusal) {
            return refusal.getMessage().replace('\n', ' ');
          }
        });
      }
    }
  }
}
